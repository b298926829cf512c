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
from ._loop import own_loop, tracking_tasks
from ._memory import MemoryLease, MemoryRun, copied
from ._pass import Observer
from ._work import Work

__all__ = ["run", "run_async"]

# A handler that sleeps in a loop would never end on a virtual clock.
_MOST_PASSES = 2000
_KINDS = {kind: kind for kind in ("question", "child", "children", "event", "throttle")} | {"events": "event"}


def run(
    handler: Callable[..., Any],
    input: object = None,
    *,
    answers: Mapping[str, object] | None = None,
    events: Mapping[str, Sequence[object]] | None = None,
    children: Mapping[str, object] | None = None,
) -> Any:
    """Give the result of a run as JSON. The handler may be sync or async, and declared on a worker or not.

    Args:
        answers: By the question's key. None declines, and a question with no answer times out if it can.
        events: A list of payloads for each name. All are there from the start, in this order.
        children: By the wait's key or else the child handler's name: a handler to run in this
            same way, an exception to fail with, or the child's result.

    Raises:
        RunFailed: The run failed, after its attempts and its undo steps. Its cause is the handler's error.
        AssertionError: A replay took another path, a wait was inside a step, or the run waits for what was not given.
    """
    with own_loop() as loop:
        return _Kit(answers or {}, events or {}, children or {}, loop).result(handler, input)


async def run_async(
    handler: Callable[..., Any],
    input: object = None,
    *,
    answers: Mapping[str, object] | None = None,
    events: Mapping[str, Sequence[object]] | None = None,
    children: Mapping[str, object] | None = None,
) -> Any:
    """Like run, with async handlers on the caller's loop, where they can use the test's own fixtures."""
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "tenure")
    kit = _Kit(answers or {}, events or {}, children or {}, loop)
    try:
        with tracking_tasks(loop):
            return await loop.run_in_executor(thread, kit.result, handler, input)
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
        self.cut = Cancellation()
        self.error: BaseException | None = None
        self.attempt_failed = False

    def next_pass(self) -> None:
        # The next attempt may go another way, since failures are struck out.
        self._expected = {} if self.attempt_failed else {**self._expected, **self._asked}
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

    def _missed(self, keys: list[str]) -> None:
        new = [key for key in self._asked if key not in self._expected]
        self._other_path(f"it did not ask for {keys[0]!r} where it had before" + (f", and asked for {new[0]!r}" if new else ""))

    def _other_path(self, how: str) -> None:
        advice = "Whatever decides its path, such as the time or a random number, must be the result of a step"
        self._problems.append(f"the handler took another path on a replay: {how}. {advice}")


@dataclass
class _Kit:
    answers: Mapping[str, object]
    events: Mapping[str, Sequence[object]]
    children: Mapping[str, object]
    loop: asyncio.AbstractEventLoop

    def __post_init__(self) -> None:
        for name, payloads in self.events.items():
            if not isinstance(payloads, list | tuple):
                raise TypeError(f"events[{name!r}] must be a list of payloads, such as [{payloads!r}]")
        self.stop = Cancellation()
        self._problems: list[str] = []

    def result(self, function: Callable[..., Any], run_input: object) -> Any:
        ended, error = self._run(function, run_input, self.events)
        if self._problems:
            raise AssertionError(self._problems[0])
        if ended.error is not None:
            raise RunFailed(ended.id, "failed", ended.error) from error
        return ended.result

    def _run(
        self, function: Callable[..., Any], run_input: object, events: Mapping[str, Sequence[object]]
    ) -> tuple[MemoryRun, BaseException | None]:
        handler, checker, journal = Handler.of(function), _Checker(self._problems), Journal()
        memory = MemoryRun("run_" + secrets.token_hex(12), handler.registration["retry"], self.answers, events, self._child)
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

    def _child(self, key: str, name: str, run_input: Any) -> tuple[dict[str, Any], float] | None:
        if key not in self.children and name not in self.children:
            return None
        given = self.children[key if key in self.children else name]
        outcome = {"run_id": "run_" + secrets.token_hex(12), "status": "succeeded", "result": None, "error": None}
        if isinstance(given, BaseException):
            return {**outcome, "status": "failed", "error": _failures.report(given)}, 0
        if not callable(given):
            return {**outcome, "result": copied(given)}, 0
        child, _ = self._run(given, run_input, {})
        status = "failed" if child.error else "succeeded"
        return {"run_id": child.id, "status": status, "result": child.result, "error": child.error}, child.now


def _missing(wait: Any) -> str:
    if "question" in wait:
        return f"an answer to {wait['key']!r}, which is not in answers="
    if child := wait.get("child") or wait.get("children"):
        return f"a run of {child['handler']!r} at {wait['key']!r}, which is not in children="
    names = " or ".join(map(repr, wait.get("events") or [wait.get("event")]))
    return f"the event {names} at {wait['key']!r}, of which events= has no more"
