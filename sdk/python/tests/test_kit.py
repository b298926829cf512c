import asyncio
import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from tenure import PermanentError, Question, RunFailed, WaitTimeout, Worker, testing

FORM = {"ok": bool}


def test_handler_is_replayed_after_every_step_and_wait():
    passes, effects = [], []

    def job(ctx):
        passes.append(len(effects))
        ctx.step("a", effects.append, "a")
        ctx.sleep("month", timedelta(days=30))
        ctx.sleep("date", datetime.now(timezone.utc) + timedelta(days=60))
        ctx.step("b", effects.append, "b")
        return ctx.save_artifact("notes", b"12345")["size"]

    assert testing.run(job) == 5
    assert effects == ["a", "b"]
    assert (passes[0], passes[-1]) == (0, 2)
    assert len(passes) >= 5


def new_key_each_pass(ctx):
    ctx.step(uuid.uuid4().hex, int)


def state_that_a_step_sets(ctx):
    seen = []
    ctx.step("look", seen.append, 1)
    ctx.step("found" if seen else "missing", int)


def step_that_becomes_a_wait(ctx):
    seen = []
    ctx.step("look", seen.append, 1)
    return ctx.step("next", int) if seen else ctx.sleep("next", 1)


@pytest.mark.parametrize("job", [new_key_each_pass, state_that_a_step_sets, step_that_becomes_a_wait])
def test_handler_that_takes_another_path_fails(job):
    with pytest.raises(AssertionError, match="another path"):
        testing.run(job)


def test_handler_that_returns_early_on_a_replay_fails():
    passes = itertools.count()
    with pytest.raises(AssertionError, match="did not ask for 'once'"):
        testing.run(lambda ctx: next(passes) or ctx.step("once", int))


def test_wait_inside_a_step_fails():
    with pytest.raises(AssertionError, match="'inner' is inside the step 'outer'"):
        testing.run(lambda ctx: ctx.step("outer", ctx.sleep, "inner", 1))


@pytest.mark.parametrize(
    ("job", "text"),
    [
        (lambda ctx: ctx.ask("approve", "?", FORM), "answer to 'approve', which is not in answers="),
        (lambda ctx: ctx.wait_for_event("first", "paid"), "event 'paid' at 'first'"),
        (lambda ctx: ctx.children("fan", "report", [1]), "run of 'report' at 'fan', which is not in children="),
    ],
)
def test_wait_for_what_was_not_given_is_named(job, text):
    with pytest.raises(AssertionError, match=text):
        testing.run(job)


def test_question_is_answered_declined_or_timed_out():
    def job(ctx):
        answers = ctx.ask_all(Question("a", "?", FORM), Question("b", "?", FORM), Question("c", "?", FORM, timeout=86400))
        return [[answer.payload, answer.declined, answer.timed_out] for answer in answers]

    assert testing.run(job, answers={"a": {"ok": True}, "b": None}) == [
        [{"ok": True}, False, False],
        [None, True, False],
        [None, False, True],
    ]


def test_child_is_a_result_a_failure_or_a_handler_on_the_same_clock():
    def slow(ctx):
        ctx.sleep("nap", 100)
        return "rested"

    def job(ctx):
        with pytest.raises(WaitTimeout):
            ctx.child("hasty", "slow", timeout=99)
        [failure] = ctx.children("fan", "broken", [1], return_exceptions=True)
        return [ctx.child("fixed", "anything"), failure.code, ctx.child("patient", "slow", timeout=101)]

    children = {"fixed": 7, "broken": PermanentError("no_stock", "none left"), "slow": slow}
    assert testing.run(job, children=children) == [7, "no_stock", "rested"]


def test_failed_run_has_used_the_declared_attempts_and_keeps_its_cause():
    @Worker().handler(max_attempts=5)
    def job(ctx):
        raise ValueError(f"attempt {ctx.attempt}")

    with pytest.raises(RunFailed, match="attempt 5") as failure:
        testing.run(job)
    assert isinstance(failure.value.__cause__, ValueError)


def test_kit_works_inside_an_async_test():
    async def main():
        loop = asyncio.get_running_loop()

        async def job(ctx):
            return await ctx.step("same", lambda: asyncio.get_running_loop() is loop)

        return testing.run(job), await testing.run_async(job), loop.get_task_factory()

    assert asyncio.run(main()) == (False, True, None)


def test_outcome_has_who_answered_and_what_the_run_continues_as():
    def job(ctx):
        before = ctx.answered_by("a")
        ctx.ask_all(Question("a", "A?", FORM), Question("b", "B?", FORM), Question("c", "C?", FORM, timeout=1))
        ctx.continue_as([before, *map(ctx.answered_by, "abc")])

    ended = testing.outcome(job, answers={"a": {"ok": True}, "b": None}, answered_by={"a": "grace"})
    assert (ended.result, ended.continued, ended.next_input) == (None, True, [None, "grace", "tester", None])
    assert ended.questions == {"a": "A?", "b": "B?", "c": "C?"}


def test_child_is_followed_through_its_successors():
    def down(ctx, left, /):
        ctx.usage(runs=1)
        return ctx.continue_as(left - 1) if left else "zero"

    ended = testing.outcome(lambda ctx: ctx.child("down", "down", 2), children={"down": down})
    assert (ended.result, ended.usage) == ("zero", {"runs": 3})


def test_undo_step_writes_and_the_replay_before_it_does_not():
    def job(ctx):
        ctx.step("book", ctx.write, "booked, ")
        ctx.undo("book", ctx.write, "released")
        ctx.write("paying, ")
        raise PermanentError("declined", "no funds")

    ended = testing.outcome(job)
    assert (ended.error.code, ended.text()) == ("declined", "booked, paying, released")


def test_thread_that_writes_without_its_steps_context_fails():
    with ThreadPoolExecutor() as pool, pytest.raises(AssertionError, match="copy_context"):
        testing.run(lambda ctx: ctx.step("talk", lambda: pool.submit(ctx.write, "word").result()))


def test_turns_of_each_throttle_are_spaced_by_their_costs():
    def job(ctx):
        def now(key):
            return ctx.step(key, lambda: ctx.save_artifact("clock", b"")["updated_at"])

        began = now("began")
        for cost in 30, 15, 60:
            ctx.throttle(f"turn-{cost}", "tokens", limit=60, per=timedelta(days=4), cost=cost)
        ctx.throttle("other", "calls", limit=1, per=3600)
        return [began, now("ended")]

    began, ended = map(datetime.fromisoformat, testing.run(job))
    assert ended - began == timedelta(days=3)
    with pytest.raises(RunFailed, match="cost from 0 to limit"):
        testing.run(lambda ctx: ctx.throttle("turn", "tokens", limit=1, per=1, cost=2))
