"""The work on one lease: its pass, the undo steps if the run is ending, and the one call that ends it."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from . import _failures, _json
from ._cancellation import Cancellation
from ._context import AsyncContext, Context
from ._errors import APIError, Interrupted, PermanentError, log
from ._handler import Handler
from ._journal import Journal
from ._lease import Lease, refused
from ._pass import UNDO_PREFIX, Observer, Pass, Undo
from ._retry import Retry, StepOptions
from ._supervisor import Supervisor
from ._tasks import Tasks
from ._threads import Threads
from ._timing import SHORT_WAIT

_UNDO_RETRY = Retry(attempts=3)
_MOST_STRUCK = 50_000


class _TurnedOutAsync(Exception):
    """A plain callable gave a coroutine, as a lambda around an async function does."""


class Work:
    def __init__(
        self,
        handler: Handler,
        lease: Lease,
        journal: Journal,
        loop: asyncio.AbstractEventLoop,
        draining: Cancellation,
        observer: Observer,
        linger: float = SHORT_WAIT,
    ) -> None:
        self._handler, self._lease, self._journal, self._loop = handler, lease, journal, loop
        self._draining, self._observer, self._linger = draining, observer, linger
        self.stuck_threads: list[threading.Thread] = []
        """Those that were still running the handler's code when the lease ended."""

    def run(self, keep_journal: Callable[[], object]) -> None:
        """Raises TenureError if the lease ends without its outcome.

        If the run may go on, keep_journal is called before the lease ends, since the next can begin at once.
        """
        current = self._new_pass()
        current.feed.catch_up()
        park_after = self._call_handler(current)
        if current.outcome is not None and isinstance(current.outcome[1], _TurnedOutAsync):
            self._handler.is_async, current = True, self._new_pass()
            park_after = self._call_handler(current)
        if current.replay_only and not (self._lease.lost or self._lease.abandoned):
            current, park_after = self._undo(current.undos)
        self._lease.heartbeat(last=True)
        returned = current.ended_freely and current.outcome is not None and current.outcome[1] is None
        if not returned and current.successor is None:
            keep_journal()
        self._end(current, park_after)

    def _new_pass(self) -> Pass:
        return Pass(self._lease, self._journal, self._draining, self._observer)

    def _call_handler(self, current: Pass) -> int | None:
        handler, run_input = self._handler, self._lease.granted["input"]
        options = StepOptions(handler.step_retry)

        def call(threads: Threads) -> object:
            result = handler.call(Context(current, threads, options), run_input)
            if inspect.iscoroutine(result):
                result.close()
                raise _TurnedOutAsync
            return _as_json(current, result)

        async def call_async(tasks: Tasks) -> object:
            return _as_json(current, await handler.call(AsyncContext(current, tasks, options), run_input))

        return self._supervise(current, call, call_async)

    def _undo(self, declared: dict[str, Undo]) -> tuple[Pass, int | None]:
        entries = filter(None, map(self._journal.latest.get, declared))
        finished = sorted((entry for entry in entries if entry.kind == "value"), key=lambda entry: -entry.seq)
        steps = [(UNDO_PREFIX + entry.key, declared[entry.key]) for entry in finished]
        current = self._new_pass()
        current.replay_only = False
        current.order.serve_at_once()

        def options(undo: Undo) -> StepOptions:
            return replace(undo.options, retry=undo.options.retry or _UNDO_RETRY, keeps_result=False)

        def go_on_after(key: str, error: BaseException) -> None:
            if current.interrupted or self._lease.cancellation.cancelled:
                raise Interrupted from error
            log.warning("step %r of run %s failed, and the other undo steps go on: %r", key, self._lease.granted["run_id"], error)

        def call(threads: Threads) -> None:
            for key, undo in steps:
                try:
                    threads.step(key, options(undo), undo.function)
                except BaseException as error:
                    go_on_after(key, error)

        async def call_async(tasks: Tasks) -> None:
            for key, undo in steps:
                try:
                    await tasks.step(key, options(undo), undo.function)
                except BaseException as error:
                    go_on_after(key, error)

        return current, self._supervise(current, call, call_async)

    def _supervise(self, current: Pass, call: Callable[[Threads], Any], call_async: Callable[[Tasks], Any]) -> int | None:
        scheduler: Threads | Tasks
        if self._handler.is_async:
            current.scheduler = scheduler = tasks = Tasks(current, self._loop)
            tasks.start(lambda: call_async(tasks))
        else:
            current.scheduler = scheduler = threads = Threads(current, self._loop)
            threads.start(lambda: call(threads))
        supervisor = Supervisor(current, self._linger)
        supervisor.watch()
        self.stuck_threads += scheduler.still_running()
        return supervisor.park_after

    def _end(self, current: Pass, park_after: int | None) -> None:
        """If the pass was interrupted, what the handler returned or raised is ignored."""
        lease = self._lease
        if lease.lost is not None:
            raise lease.lost
        result, error = current.outcome or (None, None)

        def complete(result: Any) -> None:
            lease.complete(result, current.successor, current.pending_events(), current.delivered)

        if current.mistake is not None:
            self._fail(current, current.mistake)
        elif park_after is not None:
            self._end_with(current, "invalid_wait", "the handler's wait", lambda: lease.park(park_after))
        elif lease.abandoned and current.feed.stored < current.feed.queued:
            lease.release()
        elif current.successor is not None:
            self._end_with(current, "invalid_continuation", "the run's successor", lambda: complete(None))
        elif not current.ended_freely or (error is not None and lease.cancellation.cancelled):
            lease.release()
        elif error is not None:
            self._fail(current, error)
        else:
            self._end_with(current, "invalid_result", "the handler's result", lambda: complete(result))

    def _end_with(self, current: Pass, code: str, what: str, end: Callable[[], None]) -> None:
        try:
            end()
        except APIError as error:
            if not refused(error):
                raise
            self._fail(current, PermanentError(code, f"{what} was refused: {error}"))

    def _fail(self, current: Pass, error: BaseException) -> None:
        self._observer.failed(current.attempt, error)
        found = current.failures.behind(error, implicit=True)
        # An error that merely came up while a failure was being handled may be a passing one.
        raised_again = current.failures.behind(error, implicit=False)
        final = bool(raised_again) and all(failure.entry.settled for failure in found)
        report = _failures.report(error)
        if found:
            first = found[0]
            report["step"] = first.entry.key
            if first.error is error and first.entry.seq <= self._lease.head["seq"] and first.entry.error:
                report = first.entry.error  # A replayed failure has lost its stack and its causes.
        unsettled = [failure.entry.key for failure in found if not failure.entry.settled]
        strike = list(dict.fromkeys([*unsettled, *current.recent]))[:_MOST_STRUCK]
        self._lease.fail(report, not final and _failures.permanent(error) is None, _failures.retry_after(error), strike)


def _as_json(current: Pass, result: object) -> Any:
    try:
        return _json.copied(result)
    except (TypeError, ValueError, RecursionError) as error:
        current.abort("invalid_result", f"the handler's result cannot be JSON: {error}")
