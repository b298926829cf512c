"""Runs a handler in a unit test, with no server and on a virtual clock.

The handler is called again from the top after every step and wait, as it would be if its worker
crashed each time. That finds the code which only works while one call lasts.
"""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from . import _failures
from ._calls import Call
from ._cancellation import Cancellation
from ._errors import RunFailed
from ._handler import Handler
from ._journal import Entry, Journal
from ._json import copied
from ._loop import own_loop, tracking_tasks
from ._memory import MemoryLease, MemoryRun
from ._memory_output import Chunk
from ._pass import Observer
from ._work import Work

__all__ = ["Chunk", "Outcome", "outcome", "outcome_async", "run", "run_async"]

# A handler that sleeps in a loop would never end on a virtual clock.
_MOST_PASSES = 2000
_KINDS = {kind: kind for kind in ("question", "child", "children", "event", "throttle")} | {"events": "event"}


@dataclass(frozen=True)
class Outcome:
    """All that came of a run."""

    chunks: list[Chunk]
    """What a reader is left with: the chunks of a try that was repeated are gone."""
    usage: dict[str, float]
    """That of the run and its children."""
    questions: dict[str, str]
    """The message of each question that was put, by its key."""
    continued: bool
    """Whether the handler called continue_as. The successor is not run."""
    next_input: Any
    """What it gave continue_as."""
    error: RunFailed | None
    _result: Any

    @property
    def result(self) -> Any:
        """As JSON. Raises the error if the run failed."""
        if self.error is not None:
            raise self.error
        return self._result

    def text(self, stream: str = "text") -> str:
        """The chunks of a stream of texts, joined."""
        return "".join(chunk.data for chunk in self.chunks if chunk.stream == stream)


def run(
    handler: Callable[..., Any],
    input: object = None,
    *,
    answers: Mapping[str, object] | None = None,
    answered_by: Mapping[str, str] | None = None,
    events: Mapping[str, Sequence[object]] | None = None,
    children: Mapping[str, object] | None = None,
) -> Any:
    """Give the result of a run as JSON. The handler may be sync or async, and declared on a worker or not.

    Args:
        answers: By the question's key. None declines, and a question with no answer times out if it can.
        answered_by: The subject who answers, by the question's key. "tester" by default.
        events: A list of payloads for each name. All are there from the start, in this order.
        children: By the wait's key or else the child handler's name: a handler to run in this
            same way, an exception to fail with, or the child's result.

    Raises:
        RunFailed: The run failed, after its attempts and its undo steps. Its cause is the handler's error.
        AssertionError: A replay took another path, a wait was inside a step, or the run waits for what was not given.
    """
    return outcome(handler, input, answers=answers, answered_by=answered_by, events=events, children=children).result


async def run_async(
    handler: Callable[..., Any],
    input: object = None,
    *,
    answers: Mapping[str, object] | None = None,
    answered_by: Mapping[str, str] | None = None,
    events: Mapping[str, Sequence[object]] | None = None,
    children: Mapping[str, object] | None = None,
) -> Any:
    """Like run, with async handlers on the caller's loop, where they can use the test's own fixtures."""
    ended = await outcome_async(handler, input, answers=answers, answered_by=answered_by, events=events, children=children)
    return ended.result


def outcome(
    handler: Callable[..., Any],
    input: object = None,
    *,
    answers: Mapping[str, object] | None = None,
    answered_by: Mapping[str, str] | None = None,
    events: Mapping[str, Sequence[object]] | None = None,
    children: Mapping[str, object] | None = None,
) -> Outcome:
    """Like run, for a test of what the run wrote, spent, asked or continued as. It does not raise RunFailed."""
    with own_loop() as loop:
        return _Kit(answers or {}, answered_by or {}, events or {}, children or {}, loop).outcome(handler, input)


async def outcome_async(
    handler: Callable[..., Any],
    input: object = None,
    *,
    answers: Mapping[str, object] | None = None,
    answered_by: Mapping[str, str] | None = None,
    events: Mapping[str, Sequence[object]] | None = None,
    children: Mapping[str, object] | None = None,
) -> Outcome:
    """Like outcome, on the caller's loop."""
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "tenure")
    kit = _Kit(answers or {}, answered_by or {}, events or {}, children or {}, loop)
    try:
        with tracking_tasks(loop):
            return await loop.run_in_executor(thread, kit.outcome, handler, input)
    finally:
        kit.stop.cancel()
        thread.shutdown(wait=False)


class _Checker(Observer):
    """Ends each pass at its first new outcome, and compares the passes of an attempt."""

    def __init__(self, problems: list[str]) -> None:
        self._problems = problems
        self._expected: dict[str, str] = {}
        self._asked: dict[str, str] = {}
        self._seen: set[int] = set()
        self._expected_writes = self._writes = 0
        self.cut = Cancellation()
        self.error: BaseException | None = None
        self.attempt_failed = False

    def next_pass(self) -> None:
        # The next attempt may go another way, since failures are struck out.
        self._expected = {} if self.attempt_failed else {**self._expected, **self._asked}
        self._expected_writes, self._writes = 0 if self.attempt_failed else max(self._expected_writes, self._writes), 0
        self._asked, self.cut, self.attempt_failed = {}, Cancellation(), False

    def asked(self, call: Call) -> None:
        if call.outer is None:
            kind = next((kind for field, kind in _KINDS.items() if field in call.waits[0]), "sleep") if call.waits else "step"
            self._asked[call.key] = kind
            if self._expected.get(call.key, kind) != kind:
                self._other_path(f"{call.key!r} was a {self._expected[call.key]}, and is now a {kind}")

    def delivered(self, entry: Entry) -> None:
        if entry.seq not in self._seen:
            self._seen.add(entry.seq)
            self.cut.cancel()

    def wrote(self) -> None:
        self._writes += 1

    def failed(self, attempt: int, error: BaseException) -> None:
        self.error, self.attempt_failed = error, True

    def passed_over(self, entries: list[Entry]) -> None:
        self._missed([entry.key for entry in entries])

    def wait_inside_step(self, step: str, wait: str) -> None:
        self._problems.append(f"the wait {wait!r} is inside the step {step!r}, which would run again: move the wait out of it")

    def check_whole_path(self) -> None:
        """For a pass that went as far as the handler goes."""
        if missed := [key for key in self._expected if key not in self._asked]:
            self._missed(missed)
        elif self._writes < self._expected_writes:
            self._problems.append(
                f"a replay called write and usage {self._writes} times outside any step, and an earlier pass "
                f"{self._expected_writes} times. A thread is in its step only if it runs in contextvars.copy_context()"
            )

    def _missed(self, keys: list[str]) -> None:
        new = [key for key in self._asked if key not in self._expected]
        self._other_path(f"it did not ask for {keys[0]!r} where it had before" + (f", and asked for {new[0]!r}" if new else ""))

    def _other_path(self, how: str) -> None:
        advice = "Whatever decides its path, such as the time or a random number, must be the result of a step"
        self._problems.append(f"the handler took another path on a replay: {how}. {advice}")


@dataclass
class _Kit:
    answers: Mapping[str, object]
    answered_by: Mapping[str, str]
    events: Mapping[str, Sequence[object]]
    children: Mapping[str, object]
    loop: asyncio.AbstractEventLoop

    def __post_init__(self) -> None:
        for name, payloads in self.events.items():
            if not isinstance(payloads, list | tuple):
                raise TypeError(f"events[{name!r}] must be a list of payloads, such as [{payloads!r}]")
        self.stop = Cancellation()
        self._problems: list[str] = []

    def outcome(self, function: Callable[..., Any], run_input: object) -> Outcome:
        ended, error = self._run(function, run_input, self.events)
        if self._problems:
            raise AssertionError(self._problems[0])
        failure = None
        if ended.error is not None:
            failure = RunFailed(ended.id, "failed", ended.error)
            failure.__cause__ = error
        usage = {name: float(amount) for name, amount in ended.output.usage.items()}
        continued, next_input = ended.successor is not None, (ended.successor or {}).get("input")
        return Outcome(ended.output.chunks, usage, ended.questions, continued, next_input, failure, ended.result)

    def _run(
        self, function: Callable[..., Any], run_input: object, events: Mapping[str, Sequence[object]]
    ) -> tuple[MemoryRun, BaseException | None]:
        handler, checker, journal = Handler.of(function), _Checker(self._problems), Journal()
        run_id, retry = "run_" + secrets.token_hex(12), handler.registration["retry"]
        memory: MemoryRun = MemoryRun(run_id, retry, self.answers, self.answered_by, events, lambda *of: self._child(memory, *of))
        if run_input is None and handler.takes_fields:
            run_input = {}
        for _ in range(_MOST_PASSES):
            checker.next_pass()
            lease = MemoryLease(memory, handler.name, run_input)
            forget = self.stop.on_cancel(lease.abandon)
            Work(handler, lease, journal, self.loop, checker.cut, checker, linger=0).run(keep_journal=lambda: None)
            forget()
            # A pass that was given something new is replayed even if it returned.
            memory.ended |= lease.completed and (memory.error is not None or not checker.cut.cancelled)
            if (lease.completed or memory.stuck or checker.attempt_failed) and not (
                checker.cut.cancelled or lease.head["undoing"]
            ):
                checker.check_whole_path()
            if memory.stuck:
                self._problems.append(f"{handler.name} waits for " + " and for ".join(map(_missing, memory.waits.values())))
            if memory.ended or self._problems or self.stop.cancelled:
                return memory, checker.error
        self._problems.append(f"{handler.name} has not ended after {_MOST_PASSES} passes")
        return memory, None

    def _child(self, parent: MemoryRun, key: str, name: str, run_input: Any) -> tuple[dict[str, Any], float] | None:
        if key not in self.children and name not in self.children:
            return None
        given = self.children[key if key in self.children else name]
        outcome = {"run_id": "run_" + secrets.token_hex(12), "status": "succeeded", "result": None, "error": None}
        if isinstance(given, BaseException):
            return {**outcome, "status": "failed", "error": _failures.report(given)}, 0
        if not callable(given):
            return {**outcome, "result": copied(given)}, 0
        seconds = 0.0
        for _ in range(_MOST_PASSES):
            child = self._run(given, run_input, {})[0]
            parent.output.add_usage(child.output.usage)
            seconds += child.now
            if child.successor is None or self._problems:
                status = "failed" if child.error else "succeeded"
                return {"run_id": child.id, "status": status, "result": child.result, "error": child.error}, seconds
            run_input = child.successor.get("input")
        self._problems.append(f"{name} has not ended after {_MOST_PASSES} successors")
        return None


def _missing(wait: Any) -> str:
    if "question" in wait:
        return f"an answer to {wait['key']!r}, which is not in answers="
    if child := wait.get("child") or wait.get("children"):
        return f"a run of {child['handler']!r} at {wait['key']!r}, which is not in children="
    names = " or ".join(map(repr, wait.get("events") or [wait.get("event")]))
    return f"the event {names} at {wait['key']!r}, of which events= has no more"
