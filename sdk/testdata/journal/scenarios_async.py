"""The scenarios as async handlers, whose branches are tasks."""

import asyncio
import contextlib
import itertools
import random
import sys
from collections.abc import Awaitable
from datetime import timedelta
from functools import partial
from typing import Any

from scenarios_common import (
    ALWAYS,
    FORM,
    REPLAY,
    Declined,
    count,
    decline,
    doubled,
    echo,
    limited,
    look_up,
    note,
    scenario,
    toss,
    tries,
    work,
)

from tenure import AsyncContext, Limit, PermanentError, Retry, RunFailed, StepTimeout, Trigger, TriggerInput


def begin(*branches: Awaitable[Any]) -> list[asyncio.Future[Any]]:
    return [asyncio.ensure_future(branch) for branch in branches]


async def join(*branches: Awaitable[Any]) -> list[Any]:
    tasks = begin(*branches)
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


async def race(*branches: Awaitable[Any], close: bool = True) -> Any:
    tasks = begin(*branches)
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks if close else ():
            task.cancel()


async def until(ctx: AsyncContext, log: str, word: str, value: Any = None) -> Any:
    while not count(log, word):  # noqa: ASYNC110 The word comes from another process.
        await asyncio.sleep(0.02)
    return value


async def event(ctx: AsyncContext, name: str) -> str:
    await ctx.wait_for_event(name)
    return name


async def step(ctx: AsyncContext, log: str, key: str, failures: int = 0) -> str:
    return await ctx.step(key, work, log, key, failures)


async def approved(ctx: AsyncContext, key: str) -> bool:
    return bool((await ctx.ask(key, "Is it good?", FORM) or {})["ok"])


async def pay(ctx: AsyncContext, log: str, invoice_failures: int) -> str:
    try:
        return await step(ctx, log, "card", 1)
    except ConnectionError:
        return await step(ctx, log, "invoice", invoice_failures)


async def undoable(ctx: AsyncContext, log: str, key: str) -> None:
    await step(ctx, log, key)
    ctx.undo(key, note, log, f"undo-{key}")


@scenario()
async def caught_failure(ctx: AsyncContext, log: str) -> str:
    how = await pay(ctx, log, 0)
    await ctx.sleep("replay", REPLAY)
    return how


@scenario()
async def failure_keeps_its_class(ctx: AsyncContext, log: str) -> str:
    try:
        return await ctx.step("card", decline, log)
    except Declined as error:
        await ctx.sleep("replay", REPLAY)
        return f"{error} {error.reason}"


@scenario()
async def uncaught_failure_is_retried(ctx: AsyncContext, log: str) -> int:
    await step(ctx, log, "a")
    await step(ctx, log, "flaky", 2)
    return ctx.attempt


@scenario()
async def failure_beside_a_sibling_is_retried(ctx: AsyncContext, log: str) -> str:
    async def flaky() -> None:
        try:
            await step(ctx, log, "flaky", 1)
        except ConnectionError:
            note(log, "failed")
            raise

    async def sibling() -> None:
        await ctx.step("b", until, ctx, log, "failed")
        await step(ctx, log, "c")

    await join(flaky(), sibling())
    return "ok"


@scenario()
async def many_failures_use_one_attempt(ctx: AsyncContext, log: str) -> int:
    await join(*(step(ctx, log, f"s{i}", 1) for i in range(5)))
    return ctx.attempt


@scenario()
async def cleanup_then_raise(ctx: AsyncContext, log: str) -> None:
    await step(ctx, log, "charge")
    try:
        await ctx.step("ship", work, log, "ship", 1, "no courier")
    except ConnectionError:
        await step(ctx, log, "refund")
        raise


@scenario()
async def fallback_that_fails_is_retried(ctx: AsyncContext, log: str) -> str:
    return await pay(ctx, log, 1)


@scenario(max_attempts=1)
async def no_step_begins_after_a_raise(ctx: AsyncContext, log: str) -> None:
    async def slow() -> None:
        note(log, "began")
        await until(ctx, log, "go")
        note(log, "ended")

    async def branch() -> None:
        await ctx.step("slow", slow)
        await step(ctx, log, "next")

    begin(branch())
    await until(ctx, log, "began")
    note(log, "raising")
    raise RuntimeError("the handler gives up")


@scenario(max_attempts=1)
async def error_has_stack_and_causes(ctx: AsyncContext, log: str) -> None:
    await ctx.step("lookup", look_up)


@scenario(max_attempts=1)
async def exit_fails_one_run(ctx: AsyncContext, log: str) -> None:
    await asyncio.gather(ctx.step("cli", sys.exit, 2))


@scenario()
async def race_of_steps(ctx: AsyncContext, log: str) -> str:
    winner: str = await race(ctx.step("slow", until, ctx, log, "fast", "slow"), ctx.step("fast", str, "fast"), close=False)
    note(log, winner)
    await ctx.wait_for_event("go")
    return winner


@scenario()
async def race_outlives_a_new_step(ctx: AsyncContext, log: str) -> str:
    if count(log, "deployed"):
        await step(ctx, log, "new")
    return await race_of_steps(ctx, log)


@scenario()
async def race_of_timer_and_event(ctx: AsyncContext, log: str) -> Any:
    async def limit() -> str:
        await ctx.sleep("limit", 3600)
        return "late"

    return await race(limit(), event(ctx, "paid"))


@scenario()
async def race_of_failure_and_event(ctx: AsyncContext, log: str) -> Any:
    async def flaky() -> str:
        try:
            return await step(ctx, log, "flaky", 1)
        except ConnectionError:
            return "failed"

    winner = await race(flaky(), event(ctx, "go"), close=False)
    await ctx.wait_for_event("done")
    return winner


@scenario()
async def renamed_step_is_passed_over(ctx: AsyncContext, log: str) -> str:
    deployed = count(log, "deployed")
    await step(ctx, log, "new" if deployed else "old")
    last = await step(ctx, log, "b")
    await ctx.wait_for_event("go")
    return await step(ctx, log, "old") if deployed else last


@scenario()
async def three_questions(ctx: AsyncContext, log: str) -> list[bool]:
    async def review(i: int) -> bool:
        await ctx.step(f"draft-{i}", lambda: i and until(ctx, log, "go"))
        return await approved(ctx, f"ok-{i}")

    return await join(*(review(i) for i in range(3)))


@scenario()
async def reminder_beside_a_question(ctx: AsyncContext, log: str) -> Any:
    async def remind() -> None:
        await ctx.sleep("later", 1.5)
        await step(ctx, log, "remind")

    return (await asyncio.gather(approved(ctx, "ok"), remind()))[0]


@scenario()
async def answer_reaches_a_running_run(ctx: AsyncContext, log: str) -> str:
    async def ask() -> None:
        await approved(ctx, "ok")
        await ctx.step("tell", note, log, "answered")

    await join(ctx.step("long", until, ctx, log, "answered"), ask())
    return "ok"


@scenario()
async def closed_wait_takes_no_event(ctx: AsyncContext, log: str) -> Any:
    await race(ctx.wait_for_event("first", "paid"), ctx.sleep("limit", 0.05))
    await ctx.wait_for_event("go")
    return await ctx.wait_for_event("second", "paid")


@scenario()
async def closed_wait_gives_its_event_back(ctx: AsyncContext, log: str) -> list[Any]:
    winner = await race(ctx.wait_for_event("a"), ctx.wait_for_event("b"))
    return [winner, await ctx.wait_for_event("again", "b")]


@scenario()
async def returning_cancels_a_child(ctx: AsyncContext, log: str) -> str:
    begin(ctx.child("stuck", "nobody"))
    await ctx.wait_for_event("go")
    return "ok"


@scenario()
async def ticking_resets_no_attempts(ctx: AsyncContext, log: str) -> None:
    async def tick() -> None:
        for i in itertools.count():
            await ctx.sleep(f"tick-{i}", 0.01)

    async def broken() -> None:
        note(log, "broken")
        await asyncio.sleep(0.2)
        raise ConnectionError("the service is down")

    await asyncio.gather(tick(), ctx.step("broken", broken))


@scenario(max_attempts=2)
async def wait_starts_the_count_again(ctx: AsyncContext, log: str) -> int:
    await step(ctx, log, "before", 1)
    await ctx.sleep("nap", 0.01)
    await step(ctx, log, "after", 1)
    return ctx.attempt


@scenario()
async def short_waits_keep_the_lease(ctx: AsyncContext, log: str) -> Any:
    note(log, "pass")
    await ctx.step("ready", until, ctx, log, "go")
    payload = await ctx.wait_for_event("there")
    await ctx.sleep("nap", 0.4)
    return payload


@scenario()
async def durations_use_the_servers_clock(ctx: AsyncContext, log: str) -> None:
    await ctx.sleep("hour", 3600)


@scenario()
async def throttle_spaces_branches(ctx: AsyncContext, log: str) -> str:
    async def branch(i: int) -> None:
        await ctx.throttle(f"t{i}", "quick", limit=5, per=2)
        await step(ctx, log, f"s{i}")

    await join(*map(branch, range(3)))
    return "ok"


@scenario()
async def throttle_spends_its_cost_once(ctx: AsyncContext, log: str) -> None:
    await ctx.throttle("first", "slow", limit=60, per=7200, cost=30)
    await ctx.sleep("replay", REPLAY)
    await ctx.throttle("second", "slow", limit=60, per=timedelta(hours=2))


@scenario(max_attempts=1, lease_seconds=10)
async def outage_costs_no_lease(ctx: AsyncContext, log: str) -> str:
    note(log, "pass")
    await ctx.step("pay", until, ctx, log, "go")
    return "ok"


@scenario()
async def failure_fires_a_trigger(ctx: AsyncContext, log: str) -> None:
    raise PermanentError("watched", "someone should hear of this")


@scenario(on=[Trigger("run.failed", handler="failure_fires_a_trigger")])
async def watcher(ctx: AsyncContext, failed: TriggerInput, /) -> str:
    return f"{failed.event} {failed.handler} {(failed.error or {})['code']} {failed.run_id}"


@scenario(cron="0 2 29 2 *", timezone="Europe/Paris", limits=[Limit(active=1, by="customer"), Limit(running=5)])
async def leap_day(ctx: AsyncContext) -> None:
    pass


@scenario()
async def replay_fetches_only_what_is_new(ctx: AsyncContext, log: str) -> int:
    total = 0
    for turn in range(3):
        total += sum([len(await ctx.step(f"s-{turn}-{i}", lambda: "x" * 10_000)) for i in range(10)])
        await ctx.wait_for_event(f"go-{turn}", "go")
    return total


@scenario()
async def wait_inside_a_step(ctx: AsyncContext, log: str) -> Any:
    async def outer() -> Any:
        note(log, "outer")
        return await ctx.wait_for_event("inner", "go")

    payload = await ctx.step("outer", outer)
    await ctx.sleep("replay", REPLAY)
    return payload


@scenario(max_attempts=1)
async def step_retry(ctx: AsyncContext, log: str) -> int:
    for key in "ab":
        await step(ctx.with_options(retry=tries(4)), log, key, 3)
    return ctx.attempt


@scenario(step_retry=Retry(attempts=2, initial_backoff=4))
async def step_retry_is_counted_durably(ctx: AsyncContext, log: str) -> str:
    try:
        return await step(ctx, log, "broken", ALWAYS)
    except ConnectionError:
        return "gave up"


@scenario()
async def step_timeout(ctx: AsyncContext, log: str) -> Any:
    try:
        return await ctx.with_options(timeout=0.05).step("hang", until, ctx, log, "never")
    except StepTimeout:
        await ctx.sleep("replay", REPLAY)
        return "timed out"


@scenario()
async def retry_after_on_a_step(ctx: AsyncContext, log: str) -> None:
    await ctx.with_options(retry=tries(2)).step("limited", limited, log, 3600, ALWAYS)


@scenario()
async def retry_after_on_a_run(ctx: AsyncContext, log: str) -> int:
    await ctx.step("limited", limited, log, 1.5, 1)
    return ctx.attempt


@scenario(max_attempts=2)
async def undo_on_failure(ctx: AsyncContext, log: str) -> None:
    await undoable(ctx, log, "a")
    await undoable(ctx, log, "b")
    ctx.undo("c", note, log, "undo-c")
    await ctx.step("c", work, log, "c", ALWAYS, "no seats")


@scenario()
async def undo_on_cancel(ctx: AsyncContext, log: str) -> None:
    await undoable(ctx, log, "a")
    await step(ctx, log, "b")
    ctx.with_options(retry=tries(2)).undo("b", work, log, "undo-b", ALWAYS)
    await ctx.wait_for_event("go")
    await step(ctx, log, "c")


@scenario()
async def undo_on_timeout(ctx: AsyncContext, log: str) -> None:
    await undoable(ctx, log, "a")
    await ctx.wait_for_event("go")


@scenario()
async def no_undo_on_success(ctx: AsyncContext, log: str) -> str:
    await undoable(ctx, log, "a")
    return "ok"


@scenario()
async def wait_for_any(ctx: AsyncContext, log: str) -> list[tuple[str, Any]]:
    await ctx.wait_for_event("go")
    return [await ctx.wait_for_any(key, ["a", "b"]) for key in ("one", "two")]


@scenario()
async def take_events(ctx: AsyncContext, log: str) -> list[list[Any]]:
    await ctx.wait_for_event("go")
    taken = [await ctx.take_events(key, "note") for key in ("first", "second")]
    await ctx.sleep("replay", REPLAY)
    return taken


@scenario()
async def children(ctx: AsyncContext, log: str) -> list[list[int]]:
    return [await ctx.children("fan", "double", range(7), concurrency=2), await ctx.children("none", "double", [])]


@scenario()
async def children_with_a_failure(ctx: AsyncContext, log: str) -> Any:
    try:
        return await ctx.children("fan", "double", [1, -1, 2])
    except RunFailed as error:
        return error.code


@scenario()
async def gathered_children_take_turns(ctx: AsyncContext, log: str) -> Any:
    return sum(await join(*(ctx.child(f"c{i}", "double", i) for i in range(105))))


@scenario()
async def stream_is_written_once(ctx: AsyncContext, log: str) -> str:
    async def a() -> None:
        ctx.write("one")
        await asyncio.to_thread(ctx.write, {"n": 2}, stream="data")

    ctx.write("hello")
    await ctx.step("a", a)
    ctx.write("between")
    try:
        await ctx.sleep("replay", REPLAY)
    finally:
        ctx.write("bye")
    return "ok"


@scenario()
async def stream_is_live(ctx: AsyncContext, log: str) -> str:
    async def model() -> None:
        for number in range(2500):
            ctx.write(number)
        ctx.write(await until(ctx, log, "go", 2500))

    await ctx.step("model", model)
    return "ok"


@scenario()
async def stream_resets_a_retried_step(ctx: AsyncContext, log: str) -> str:
    def model() -> None:
        if (call := note(log, "model")) != 2:
            ctx.write(call)
        if call <= 2:
            raise ConnectionError("the service is down")

    await ctx.with_options(retry=tries(2)).step("model", model)
    return "ok"


@scenario()
async def stream_resets_after_a_wait_inside(ctx: AsyncContext, log: str) -> str:
    async def outer() -> None:
        ctx.write("x")
        await ctx.sleep("replay", REPLAY)

    await ctx.step("outer", outer)
    return "ok"


@scenario()
async def stream_follows_a_retry_down_another_path(ctx: AsyncContext, log: str) -> str:
    ctx.write("start")
    try:
        await step(ctx, log, "flaky", 1)
        ctx.write("done")
    except ConnectionError:
        ctx.write("sorry")
        raise
    finally:
        ctx.write("over")
    return "ok"


@scenario()
async def stream_ignores_a_try_that_timed_out(ctx: AsyncContext, log: str) -> str:
    async def model() -> None:
        if note(log, "model") > 1:
            ctx.write(await until(ctx, log, "late", "fresh"))
            return
        while count(log, "model") < 2:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.02)
        ctx.write("late")
        note(log, "late")

    await ctx.with_options(retry=tries(2), timeout=2).step("model", model)
    return "ok"


@scenario()
async def stream_refuses_a_large_chunk(ctx: AsyncContext, log: str) -> None:
    def model() -> None:
        ctx.write("small")
        ctx.write("x" * 300_000)

    await ctx.step("model", model)
    await ctx.sleep("replay", REPLAY)


@scenario()
async def usage_counts_every_try_once(ctx: AsyncContext, log: str) -> str:
    def model() -> None:
        ctx.usage(tokens=10, usd=0.1)
        work(log, "model", 1)

    ctx.usage(usd=0.1)
    await ctx.step("model", model)
    await ctx.child("c", "spend", 5)
    await ctx.sleep("replay", REPLAY)
    return "ok"


@scenario()
async def answered_by_another(ctx: AsyncContext, log: str) -> str | None:
    await ctx.ask("approve", "Go on?", FORM, others_only=True)
    await ctx.sleep("replay", REPLAY)
    return ctx.answered_by("approve")


@scenario()
async def retry_asks_again_and_repeats_no_step(ctx: AsyncContext, log: str) -> str | None:
    await step(ctx, log, "a")
    await ctx.ask("approve", "Go on?", FORM, assignee="finance")
    await step(ctx, log, "b")
    if ctx.origin_id == ctx.run_id:
        raise PermanentError("broken", "it is the first run")
    return ctx.answered_by("approve")


@scenario()
async def continue_as(ctx: AsyncContext, log: str) -> int | str:
    await step(ctx, log, "turn")
    if await ctx.wait_for_event("say") == "stop":
        return count(log, "turn")
    with contextlib.suppress(BaseException):
        ctx.continue_as({"log": log})
    with contextlib.suppress(BaseException):
        await step(ctx, log, "after")
    return "ignored"


@scenario()
async def message_in_the_last_step(ctx: AsyncContext, log: str) -> Any:
    async def reply(said: str) -> None:
        note(log, said)
        await until(ctx, log, "go")

    said = await ctx.wait_for_event("say")
    await ctx.step("reply", reply, said)
    return said


@scenario()
async def message_after_the_race_is_lost(ctx: AsyncContext, log: str) -> Any:
    return await race(ctx.wait_for_event("say"), ctx.wait_for_event("idle"), close=False)


@scenario()
async def spend(ctx: AsyncContext, tokens: int, /) -> None:
    ctx.usage(tokens=tokens)


@scenario()
async def double(ctx: AsyncContext, number: int, /) -> int:
    return doubled(number)


@scenario(max_attempts=1000, max_backoff=0.01, lease_seconds=3)
async def program(ctx: AsyncContext, log: str, node: dict[str, Any]) -> str:
    kind, key = node["kind"], node.get("key", "")
    branches = [partial(program, ctx, log, inner) for inner in node.get("nodes") or []]

    async def draw() -> str:
        note(log, f"run {key}")
        await asyncio.sleep(random.uniform(0, 0.02))
        return f"{key}={random.getrandbits(32)}"

    match kind:
        case "step":
            return await ctx.step(key, draw)
        case "catch":
            try:
                await ctx.step(key, toss, log, key)
            except ConnectionError:
                return f"{key}=failed"
            return f"{key}=ok"
        case "sleep":
            await ctx.sleep(key, node.get("ms", 0) / 1000)
        case "event":
            await ctx.wait_for_event(key)
        case "seq":
            return ",".join([await branch() for branch in branches])
        case "all":
            return ",".join(await asyncio.gather(*(branch() for branch in branches)))
        case "race":
            return str(await race(*(branch() for branch in branches)))
        case "act":
            value = await branches[0]()
            note(log, f"saw {key} {value}")
            return await ctx.step(key, echo, log, key, value)
    return str(key)
