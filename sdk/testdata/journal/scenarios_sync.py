"""The scenarios as sync handlers, whose branches are threads."""

import contextlib
import itertools
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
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

from tenure import Context, Limit, PermanentError, Retry, RunFailed, StepTimeout, Trigger


def begin(*branches: Callable[[], Any]) -> list[Future[Any]]:
    pool = ThreadPoolExecutor(len(branches))
    futures = [pool.submit(branch) for branch in branches]
    pool.shutdown(wait=False)
    return futures


def join(*branches: Callable[[], Any]) -> list[Any]:
    futures = begin(*branches)
    wait(futures)
    return [future.result() for future in futures]


def race(*branches: Callable[[], Any]) -> Any:
    return wait(begin(*branches), return_when=FIRST_COMPLETED).done.pop().result()


def until(ctx: Context, log: str, word: str, value: Any = None) -> Any:
    while not count(log, word) and not ctx.cancellation.cancelled:
        time.sleep(0.02)
    return value


def step(ctx: Context, log: str, key: str, failures: int = 0) -> str:
    return ctx.step(key, work, log, key, failures)


def approved(ctx: Context, key: str) -> bool:
    return bool((ctx.ask(key, "Is it good?", FORM) or {})["ok"])


def pay(ctx: Context, log: str, invoice_failures: int) -> str:
    try:
        return step(ctx, log, "card", 1)
    except ConnectionError:
        return step(ctx, log, "invoice", invoice_failures)


def undoable(ctx: Context, log: str, key: str) -> None:
    step(ctx, log, key)
    ctx.undo(key, note, log, f"undo-{key}")


@scenario()
def caught_failure(ctx: Context, log: str) -> str:
    how = pay(ctx, log, 0)
    ctx.sleep("replay", REPLAY)
    return how


@scenario()
def failure_keeps_its_class(ctx: Context, log: str) -> str:
    try:
        return ctx.step("card", decline, log)
    except Declined as error:
        ctx.sleep("replay", REPLAY)
        return f"{error} {error.reason}"


@scenario()
def uncaught_failure_is_retried(ctx: Context, log: str) -> int:
    step(ctx, log, "a")
    step(ctx, log, "flaky", 2)
    return ctx.attempt


@scenario()
def failure_beside_a_sibling_is_retried(ctx: Context, log: str) -> str:
    def flaky() -> None:
        try:
            step(ctx, log, "flaky", 1)
        except ConnectionError:
            note(log, "failed")
            raise

    def sibling() -> None:
        ctx.step("b", until, ctx, log, "failed")
        step(ctx, log, "c")

    join(flaky, sibling)
    return "ok"


@scenario()
def many_failures_use_one_attempt(ctx: Context, log: str) -> int:
    join(*(partial(step, ctx, log, f"s{i}", 1) for i in range(5)))
    return ctx.attempt


@scenario()
def cleanup_then_raise(ctx: Context, log: str) -> None:
    step(ctx, log, "charge")
    try:
        ctx.step("ship", work, log, "ship", 1, "no courier")
    except ConnectionError:
        step(ctx, log, "refund")
        raise


@scenario()
def fallback_that_fails_is_retried(ctx: Context, log: str) -> str:
    return pay(ctx, log, 1)


@scenario(max_attempts=1)
def no_step_begins_after_a_raise(ctx: Context, log: str) -> None:
    def slow() -> None:
        note(log, "began")
        until(ctx, log, "go")
        note(log, "ended")

    def branch() -> None:
        ctx.step("slow", slow)
        step(ctx, log, "next")

    begin(branch)
    until(ctx, log, "began")
    note(log, "raising")
    raise RuntimeError("the handler gives up")


@scenario(max_attempts=1)
def error_has_stack_and_causes(ctx: Context, log: str) -> None:
    ctx.step("lookup", look_up)


@scenario(max_attempts=1)
def exit_fails_one_run(ctx: Context, log: str) -> None:
    join(lambda: ctx.step("cli", sys.exit, 2))


@scenario()
def race_of_steps(ctx: Context, log: str) -> str:
    winner: str = race(lambda: ctx.step("slow", until, ctx, log, "fast", "slow"), lambda: ctx.step("fast", str, "fast"))
    note(log, winner)
    ctx.wait_for_event("go")
    return winner


@scenario()
def race_outlives_a_new_step(ctx: Context, log: str) -> str:
    if count(log, "deployed"):
        step(ctx, log, "new")
    return race_of_steps(ctx, log)


@scenario()
def race_of_timer_and_event(ctx: Context, log: str) -> Any:
    def limit() -> str:
        ctx.sleep("limit", 3600)
        return "late"

    return race(limit, lambda: ctx.wait_for_event("paid") or "paid")


@scenario()
def race_of_failure_and_event(ctx: Context, log: str) -> Any:
    def flaky() -> str:
        try:
            return step(ctx, log, "flaky", 1)
        except ConnectionError:
            return "failed"

    winner = race(flaky, lambda: ctx.wait_for_event("go") or "event")
    ctx.wait_for_event("done")
    return winner


@scenario()
def renamed_step_is_passed_over(ctx: Context, log: str) -> str:
    deployed = count(log, "deployed")
    step(ctx, log, "new" if deployed else "old")
    last = step(ctx, log, "b")
    ctx.wait_for_event("go")
    return step(ctx, log, "old") if deployed else last


@scenario()
def three_questions(ctx: Context, log: str) -> list[bool]:
    def review(i: int) -> bool:
        ctx.step(f"draft-{i}", lambda: i and until(ctx, log, "go"))
        return approved(ctx, f"ok-{i}")

    return join(*(partial(review, i) for i in range(3)))


@scenario()
def reminder_beside_a_question(ctx: Context, log: str) -> Any:
    def remind() -> None:
        ctx.sleep("later", 1.5)
        step(ctx, log, "remind")

    return join(lambda: approved(ctx, "ok"), remind)[0]


@scenario()
def answer_reaches_a_running_run(ctx: Context, log: str) -> str:
    def ask() -> None:
        approved(ctx, "ok")
        ctx.step("tell", note, log, "answered")

    join(lambda: ctx.step("long", until, ctx, log, "answered"), ask)
    return "ok"


@scenario()
def returning_cancels_a_child(ctx: Context, log: str) -> str:
    begin(lambda: ctx.child("stuck", "nobody"))
    ctx.wait_for_event("go")
    return "ok"


@scenario()
def ticking_resets_no_attempts(ctx: Context, log: str) -> None:
    def tick() -> None:
        for i in itertools.count():
            ctx.sleep(f"tick-{i}", 0.01)

    def broken() -> None:
        note(log, "broken")
        time.sleep(0.2)
        raise ConnectionError("the service is down")

    race(tick, lambda: ctx.step("broken", broken))


@scenario(max_attempts=2)
def wait_starts_the_count_again(ctx: Context, log: str) -> int:
    step(ctx, log, "before", 1)
    ctx.sleep("nap", 0.01)
    step(ctx, log, "after", 1)
    return ctx.attempt


@scenario()
def short_waits_keep_the_lease(ctx: Context, log: str) -> Any:
    note(log, "pass")
    ctx.step("ready", until, ctx, log, "go")
    payload = ctx.wait_for_event("there")
    ctx.sleep("nap", 0.4)
    return payload


@scenario()
def durations_use_the_servers_clock(ctx: Context, log: str) -> None:
    ctx.sleep("hour", 3600)


@scenario()
def throttle_spaces_branches(ctx: Context, log: str) -> str:
    def branch(i: int) -> None:
        ctx.throttle(f"t{i}", "quick", limit=5, per=2)
        step(ctx, log, f"s{i}")

    join(*(partial(branch, i) for i in range(3)))
    return "ok"


@scenario()
def throttle_spends_its_cost_once(ctx: Context, log: str) -> None:
    ctx.throttle("first", "slow", limit=60, per=7200, cost=30)
    ctx.sleep("replay", REPLAY)
    ctx.throttle("second", "slow", limit=60, per=timedelta(hours=2))


@scenario(max_attempts=1, lease_seconds=10)
def outage_costs_no_lease(ctx: Context, log: str) -> str:
    note(log, "pass")
    ctx.step("pay", until, ctx, log, "go")
    return "ok"


@scenario()
def failure_fires_a_trigger(ctx: Context, log: str) -> None:
    raise PermanentError("watched", "someone should hear of this")


@scenario(on=[Trigger("run.failed", handler="failure_fires_a_trigger")])
def watcher(ctx: Context, event: str, handler: str, error: dict[str, str], run_id: str) -> str:
    return f"{event} {handler} {error['code']} {run_id}"


@scenario(cron="0 2 29 2 *", timezone="Europe/Paris", limits=[Limit(active=1, by="customer"), Limit(running=5)])
def leap_day(ctx: Context) -> None:
    pass


@scenario()
def replay_fetches_only_what_is_new(ctx: Context, log: str) -> int:
    total = 0
    for turn in range(3):
        total += sum(len(ctx.step(f"s-{turn}-{i}", lambda: "x" * 10_000)) for i in range(10))
        ctx.wait_for_event(f"go-{turn}", "go")
    return total


@scenario()
def wait_inside_a_step(ctx: Context, log: str) -> Any:
    def outer() -> Any:
        note(log, "outer")
        return ctx.wait_for_event("inner", "go")

    payload = ctx.step("outer", outer)
    ctx.sleep("replay", REPLAY)
    return payload


@scenario(max_attempts=1)
def step_retry(ctx: Context, log: str) -> int:
    for key in "ab":
        step(ctx.with_options(retry=tries(4)), log, key, 3)
    return ctx.attempt


@scenario(step_retry=Retry(attempts=2, initial_backoff=4))
def step_retry_is_counted_durably(ctx: Context, log: str) -> str:
    try:
        return step(ctx, log, "broken", ALWAYS)
    except ConnectionError:
        return "gave up"


@scenario()
def step_timeout(ctx: Context, log: str) -> Any:
    try:
        return ctx.with_options(timeout=0.05).step("hang", until, ctx, log, "never")
    except StepTimeout:
        ctx.sleep("replay", REPLAY)
        return "timed out"


@scenario()
def retry_after_on_a_step(ctx: Context, log: str) -> None:
    ctx.with_options(retry=tries(2)).step("limited", limited, log, 3600, ALWAYS)


@scenario()
def retry_after_on_a_run(ctx: Context, log: str) -> int:
    ctx.step("limited", limited, log, 1.5, 1)
    return ctx.attempt


@scenario(max_attempts=2)
def undo_on_failure(ctx: Context, log: str) -> None:
    undoable(ctx, log, "a")
    undoable(ctx, log, "b")
    ctx.undo("c", note, log, "undo-c")
    ctx.step("c", work, log, "c", ALWAYS, "no seats")


@scenario()
def undo_on_cancel(ctx: Context, log: str) -> None:
    undoable(ctx, log, "a")
    step(ctx, log, "b")
    ctx.with_options(retry=tries(2)).undo("b", work, log, "undo-b", ALWAYS)
    ctx.wait_for_event("go")
    step(ctx, log, "c")


@scenario()
def undo_on_timeout(ctx: Context, log: str) -> None:
    undoable(ctx, log, "a")
    ctx.wait_for_event("go")


@scenario()
def no_undo_on_success(ctx: Context, log: str) -> str:
    undoable(ctx, log, "a")
    return "ok"


@scenario()
def wait_for_any(ctx: Context, log: str) -> list[tuple[str, Any]]:
    ctx.wait_for_event("go")
    return [ctx.wait_for_any(key, ["a", "b"]) for key in ("one", "two")]


@scenario()
def take_events(ctx: Context, log: str) -> list[list[Any]]:
    ctx.wait_for_event("go")
    taken = [ctx.take_events(key, "note") for key in ("first", "second")]
    ctx.sleep("replay", REPLAY)
    return taken


@scenario()
def children(ctx: Context, log: str) -> list[list[int]]:
    return [ctx.children("fan", "double", range(7), concurrency=2), ctx.children("none", "double", [])]


@scenario()
def children_with_a_failure(ctx: Context, log: str) -> Any:
    try:
        return ctx.children("fan", "double", [1, -1, 2])
    except RunFailed as error:
        return error.code


@scenario()
def gathered_children_take_turns(ctx: Context, log: str) -> Any:
    return sum(join(*(partial(ctx.child, f"c{i}", "double", i) for i in range(105))))


@scenario()
def stream_is_written_once(ctx: Context, log: str) -> str:
    def a() -> None:
        ctx.write("one")
        ctx.write({"n": 2}, stream="data")

    ctx.write("hello")
    ctx.step("a", a)
    ctx.write("between")
    try:
        ctx.sleep("replay", REPLAY)
    finally:
        ctx.write("bye")
    return "ok"


@scenario()
def stream_is_live(ctx: Context, log: str) -> str:
    def model() -> None:
        for number in range(2500):
            ctx.write(number)
        ctx.write(until(ctx, log, "go", 2500))

    ctx.step("model", model)
    return "ok"


@scenario()
def stream_resets_a_retried_step(ctx: Context, log: str) -> str:
    def model() -> None:
        if (call := note(log, "model")) != 2:
            ctx.write(call)
        if call <= 2:
            raise ConnectionError("the service is down")

    ctx.with_options(retry=tries(2)).step("model", model)
    return "ok"


@scenario()
def stream_resets_after_a_wait_inside(ctx: Context, log: str) -> str:
    def outer() -> None:
        ctx.write("x")
        ctx.sleep("replay", REPLAY)

    ctx.step("outer", outer)
    return "ok"


@scenario()
def stream_follows_a_retry_down_another_path(ctx: Context, log: str) -> str:
    ctx.write("start")
    try:
        step(ctx, log, "flaky", 1)
        ctx.write("done")
    except ConnectionError:
        ctx.write("sorry")
        raise
    finally:
        ctx.write("over")
    return "ok"


@scenario()
def stream_ignores_a_try_that_timed_out(ctx: Context, log: str) -> str:
    def model() -> None:
        if note(log, "model") > 1:
            ctx.write(until(ctx, log, "late", "fresh"))
            return
        while count(log, "model") < 2:
            time.sleep(0.02)
        ctx.write("late")
        note(log, "late")

    ctx.with_options(retry=tries(2), timeout=2).step("model", model)
    return "ok"


@scenario()
def stream_refuses_a_large_chunk(ctx: Context, log: str) -> None:
    def model() -> None:
        ctx.write("small")
        ctx.write("x" * 300_000)

    ctx.step("model", model)
    ctx.sleep("replay", REPLAY)


@scenario()
def usage_counts_every_try_once(ctx: Context, log: str) -> str:
    def model() -> None:
        ctx.usage(tokens=10, usd=0.1)
        work(log, "model", 1)

    ctx.usage(usd=0.1)
    ctx.step("model", model)
    ctx.child("c", "spend", 5)
    ctx.sleep("replay", REPLAY)
    return "ok"


@scenario()
def answered_by_another(ctx: Context, log: str) -> str | None:
    ctx.ask("approve", "Go on?", FORM, others_only=True)
    ctx.sleep("replay", REPLAY)
    return ctx.answered_by("approve")


@scenario()
def retry_asks_again_and_repeats_no_step(ctx: Context, log: str) -> str | None:
    step(ctx, log, "a")
    ctx.ask("approve", "Go on?", FORM, assignee="finance")
    step(ctx, log, "b")
    if ctx.origin_id == ctx.run_id:
        raise PermanentError("broken", "it is the first run")
    return ctx.answered_by("approve")


@scenario()
def continue_as(ctx: Context, log: str) -> int | str:
    step(ctx, log, "turn")
    if ctx.wait_for_event("say") == "stop":
        return count(log, "turn")
    with contextlib.suppress(BaseException):
        ctx.continue_as({"log": log})
    with contextlib.suppress(BaseException):
        step(ctx, log, "after")
    return "ignored"


@scenario()
def message_in_the_last_step(ctx: Context, log: str) -> Any:
    def reply(said: str) -> None:
        note(log, said)
        until(ctx, log, "go")

    said = ctx.wait_for_event("say")
    ctx.step("reply", reply, said)
    return said


@scenario()
def message_after_the_race_is_lost(ctx: Context, log: str) -> Any:
    return race(partial(ctx.wait_for_event, "say"), partial(ctx.wait_for_event, "idle"))


@scenario()
def spend(ctx: Context, tokens: int, /) -> None:
    ctx.usage(tokens=tokens)


@scenario()
def double(ctx: Context, number: int, /) -> int:
    return doubled(number)


@scenario(max_attempts=1000, max_backoff=0.01, lease_seconds=3)
def program(ctx: Context, log: str, node: dict[str, Any]) -> str:
    kind, key = node["kind"], node.get("key", "")
    branches = [partial(program, ctx, log, inner) for inner in node.get("nodes") or []]

    def draw() -> str:
        note(log, f"run {key}")
        time.sleep(random.uniform(0, 0.02))
        return f"{key}={random.getrandbits(32)}"

    match kind:
        case "step":
            return ctx.step(key, draw)
        case "catch":
            try:
                ctx.step(key, toss, log, key)
            except ConnectionError:
                return f"{key}=failed"
            return f"{key}=ok"
        case "sleep":
            ctx.sleep(key, node.get("ms", 0) / 1000)
        case "event":
            ctx.wait_for_event(key)
        case "seq":
            return ",".join(branch() for branch in branches)
        case "all":
            return ",".join(join(*branches))
        case "race":
            return str(race(*branches))
        case "act":
            value = branches[0]()
            note(log, f"saw {key} {value}")
            return ctx.step(key, echo, log, key, value)
    return str(key)
