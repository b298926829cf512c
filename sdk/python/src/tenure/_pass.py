"""One call of a handler, from the top, under one lease. docs/journal.md has the rules that this follows.

A pass never blocks and does no I/O: its scheduler blocks the handler's threads or tasks, its feed
talks to the server, and its supervisor keeps the time. All of them hold the lease's lock to call it.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from . import _failures, _json, _values, models
from ._branches import Branch, Failures
from ._calls import Call, Signal, Try, current_try
from ._cancellation import Cancellation
from ._classes import Classes
from ._errors import Interrupted, PermanentError, TenureError, log
from ._feed import Feed, is_output
from ._journal import Entry, Journal
from ._lease import Lease
from ._openings import Openings
from ._order import Order
from ._retry import StepOptions

UNDO_PREFIX = "undo:"
_MOST_PENDING = 1000


class Scheduler(Protocol):
    """Runs a handler in threads or in tasks, and knows when the code that a delivery woke is blocked again."""

    def branch(self) -> Branch:
        """The caller's."""

    def all_joined(self, branch: Branch) -> bool: ...

    def advance(self) -> None:
        """Has the pass deliver what it can, each time that the handler has come to rest."""

    def at_rest(self) -> bool: ...

    def grace(self) -> float:
        """How long a handler at rest may be silent and still be at work."""


class Observer:
    """Hears of what a pass does. The test kit has its own."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id

    def asked(self, call: Call) -> None: ...

    def delivered(self, entry: Entry) -> None: ...

    def wrote(self) -> None:
        """The handler made a chunk or usage outside any step."""

    def failed(self, attempt: int, error: BaseException) -> None:
        log.error("attempt %d of run %s failed", attempt, self._run_id, exc_info=error)

    def passed_over(self, entries: list[Entry]) -> None:
        keys = ", ".join(repr(entry.key) for entry in entries[:10]) + (", ..." if len(entries) > 10 else "")
        log.warning(
            "run %s has results for %s, which the handler did not ask for in turn: has its code changed?", self._run_id, keys
        )

    def wait_inside_step(self, step: str, wait: str) -> None:
        log.warning("run %s reached the wait %r inside the step %r, which may run again from its top", self._run_id, wait, step)


@dataclass(frozen=True)
class Undo:
    function: Callable[[], Any]
    options: StepOptions


class Pass:
    def __init__(self, lease: Lease, journal: Journal, draining: Cancellation, observer: Observer) -> None:
        self.lease, self.journal, self.observer, self._draining = lease, journal, observer, draining
        self.lock = lease.lock
        self.scheduler: Scheduler
        """Set before the handler is called."""
        self.attempt = lease.granted["attempt"]
        self.replay_only = lease.head["undoing"]
        """Set for the replay that finds a run's undo steps."""
        self.classes, self.failures = Classes(), Failures()
        self.undos: dict[str, Undo] = {}

        self.open: dict[str, Call] = {}
        """The calls whose outcome the handler has neither taken nor given up."""
        self.blocked: dict[str, Call] = {}
        """Those of them that wait for a signal."""
        self.tries: set[Try] = set()
        self.feed = Feed(lease, journal, self._received, self._refused)
        self.order = Order(journal, self.blocked, self._is_unneeded)
        self.openings = Openings(self)
        self.recent: dict[str, None] = {}
        """The keys of this lease's failures and closings since a step or a wait last began."""
        self._used: set[str] = set()
        self._given_up: set[str] = set()
        self._owed_events: dict[str, None] = {}
        """The waits for events that the handler has asked for and has not been given."""
        self.delivered = 0
        """The seq of the last entry that it has been given."""
        self.answered_by: dict[str, str] = {}
        self.written = 0
        """How many chunks and usage records the handler has made outside any step."""

        self.began = self.last_active = time.monotonic()
        self.last_outcome = -float("inf")
        self.last_was_delivery = False
        self.interrupted = False
        self.mistake: PermanentError | None = None
        """What no retry would mend. It fails the run, whatever the handler does afterwards."""
        self.successor: models.Successor | None = None
        """What the run continues as, whatever the handler does afterwards."""
        self.outcome: tuple[Any, BaseException | None] | None = None
        """What the handler returned or raised."""
        self.ended_freely = False
        """Whether it did so without having been interrupted."""

    def stopping(self) -> bool:
        return self._draining.cancelled or self.lease.cancel_requested or self.lease.cancellation.cancelled

    def try_around(self) -> Try | None:
        """The try that the caller is in. A task that a step has left running is in none."""
        attempt = current_try.get()
        return None if attempt is None or attempt.owner is not self or (attempt.over and not attempt.timed_out) else attempt

    def begin(self, key: str, options: StepOptions, waits: list[models.Wait]) -> Call:
        """Asks for a wait, or with no waits for a step. The caller then blocks until the call has a signal."""
        outer = self.try_around()
        if self.interrupted or self.lease.lost or (outer is not None and outer.timed_out):
            if outer is not None:
                outer.interrupted = True
            raise Interrupted
        self._claim(key)
        call = self.open[key] = Call(key, self.scheduler.branch(), outer, options, waits)
        self.last_active, self.last_was_delivery = call.asked, False
        self.observer.asked(call)
        if waits and ("event" in waits[0] or "events" in waits[0]):
            self._owed_events[key] = None
        entry = self.journal.latest.get(key)
        is_over = entry is not None and entry.kind != "retry"
        if outer is not None:
            outer.inner.append(call)
        elif self.outcome is None and not self.replay_only and (is_over or not self.stopping()):
            self._move_on(call.branch)
        call.branch.open_calls += 1
        self.block(call)
        if entry is None or not is_over:
            call.tries = entry.tries if entry else 0
            self.openings.start(call)
        elif self.order.ask(entry) or (outer is not None and self.outcome is not None):
            self.deliver(entry)
        return call

    def _claim(self, key: str) -> None:
        limit = 512 + (len(UNDO_PREFIX) if self.lease.head["undoing"] else 0)
        if not (isinstance(key, str) and 0 < len(key.encode(errors="replace")) <= limit and _json.storable(key) == key):
            self.abort("invalid_key", f"a key must be a text of 1 to 512 bytes, and one is {key!r:.80}")
        if key in self._used:
            self.abort("duplicate_key", f"key {key!r} is used twice in one pass: each step and wait needs its own")
        self._used.add(key)
        self._given_up.discard(key)

    def _move_on(self, branch: Branch) -> None:
        """What came before a new step or wait has been acted on, and must be stored before that begins."""
        self.openings.send_closings()
        self.recent.clear()
        if self.failures.unsettled:
            for key in self.failures.settle(branch, self.scheduler.all_joined(branch)):
                self.openings.send_first({"kind": "settle", "key": key})

    def settle(self) -> None:
        """Keeps the calling branch's failures from being struck out, as its next step would."""
        with self.lock:
            if not (self.interrupted or self.outcome is not None or self.replay_only):
                for key in self.failures.settle(self.scheduler.branch(), all_joined=False):
                    self.openings.send_first({"kind": "settle", "key": key})

    def block(self, call: Call) -> None:
        call.signal, self.blocked[call.key] = None, call
        if call.outer is not None:
            call.outer.blocked_on += 1

    def _unblock(self, call: Call) -> None:
        if self.blocked.get(call.key) is call:
            del self.blocked[call.key]
            if call.outer is not None:
                call.outer.blocked_on -= 1

    def signal(self, call: Call, signal: Signal) -> None:
        self._unblock(call)
        if signal is Signal.INTERRUPT and call.outer is not None:
            call.outer.interrupted = True
        call.signal = signal
        if (wake := call.wake) is not None:
            call.wake = None
            wake()

    def next_entry(self) -> Entry | None:
        """What can be delivered. Once the handler has ended, only steps in flight are given anything."""
        if self.interrupted:
            return None
        if self.outcome is None:
            return self.order.ready()
        inner = (self.journal.latest.get(key) for key, call in self.blocked.items() if call.outer is not None)
        return next((entry for entry in inner if entry is not None and entry.kind == "value"), None)

    def deliver(self, entry: Entry) -> None:
        call = self.blocked[entry.key]
        call.entry = entry
        self.order.delivered(entry)
        self.last_active, self.last_was_delivery = time.monotonic(), True
        if call.waits:
            self.last_outcome = self.last_active
            if self.attempt > 1 and entry.seq > self.lease.head["seq"] and not self._may_be_failing():
                self.attempt = 1
                self.feed.send({"kind": "restart"})
        self.observer.delivered(entry)
        self.signal(call, Signal.DELIVER)

    def _may_be_failing(self) -> bool:
        return self.replay_only or bool(self.failures.unsettled) or any(not call.waits for call in self.open.values())

    def take(self, call: Call) -> Entry:
        """Ends a call that has its last signal. Raises Interrupted, or else gives what was delivered."""
        self.close(call)
        if call.signal is Signal.INTERRUPT or call.entry is None:
            raise Interrupted
        if call.entry.kind != "value" and call.entry.seq > self.lease.head["seq"]:
            self.recent[call.key] = None
        self._owed_events.pop(call.key, None)
        self.delivered = max(self.delivered, call.entry.seq)
        if call.entry.answered_by:
            self.answered_by[call.key] = call.entry.answered_by
        return call.entry

    def pending_events(self) -> list[str]:
        """The waits that may hold an event which the handler never got."""
        latest = self.journal.latest
        return [key for key in self._owed_events if key not in latest or latest[key].kind != "closed"][:_MOST_PENDING]

    def result(self, call: Call, entry: Entry) -> Any:
        """Raises a step's failure. It is called without the lock, since it may run code of the program's classes."""
        if entry.kind != "failure":
            return _values.load(entry.value(), entry.hint, self.classes)
        error = call.error if call.error is not None else _failures.load(call.key, entry.error or {}, entry.hint, self.classes)
        with self.lock:
            self.failures.add(entry, error, call.branch)
        raise error

    def close(self, call: Call) -> None:
        self._unblock(call)
        if self.open.get(call.key) is call:
            del self.open[call.key]
            call.branch.open_calls -= 1
            self.openings.forget(call)

    def give_up(self, call: Call, by_clock: bool = False) -> None:
        """For a call whose task was cancelled. by_clock says that no delivery can have led to that."""
        if self.open.get(call.key) is not call:
            return
        self.close(call)
        self._given_up.add(call.key)
        self.last_active, self.last_was_delivery = time.monotonic(), True
        entry = self.journal.latest.get(call.key)
        kind = entry.kind if entry else "retry"
        if self.interrupted or self.replay_only or self.outcome is not None or self.lease.cancellation.cancelled:
            return
        if call.recorded and call.error is not None:
            self.recent[call.key] = None
        elif kind != "closed" and (call.waits or (kind == "retry" and not call.recorded and call.outer is None)):
            # The timer of an asyncio.timeout may be as old as the pass, and a replay must wait for it again.
            self.openings.hold_closing(call.key, self.last_active - (self.began if by_clock else call.asked))

    def free_inner_keys(self, attempt: Try) -> None:
        """The step's next try asks for them again."""
        for call in attempt.inner:
            if attempt.timed_out and self.blocked.get(call.key) is call:
                self.signal(call, Signal.INTERRUPT)
                self.close(call)
            if call.key not in self.open:
                self._used.discard(call.key)

    def declare_undo(self, key: str, undo: Undo) -> None:
        if not (self.undos or self.lease.head["undo_declared"]):
            self.openings.send_first({"kind": "undo"})
        self.undos[key] = undo

    def _is_unneeded(self, entry: Entry) -> bool:
        if entry.key in self._given_up or (self.replay_only and entry.key.startswith(UNDO_PREFIX)):
            return True
        if entry.inside is None:
            return False
        # Only a try of the step around it can ask for it.
        outer, around = self.open.get(entry.inside), self.journal.latest.get(entry.inside)
        is_over = around is not None and around.kind != "retry"
        return outer is None or is_over or outer.recorded or self.replay_only or entry.inside in self.openings.open_waits

    def _received(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.seq > self.lease.head["seq"]:
                self.openings.ended(entry)
                if entry.kind == "part":
                    self.last_outcome = time.monotonic()
        self.advance()

    def _refused(self, record: models.JournalRecord, error: TenureError) -> None:
        if is_output(record):
            # This counts in a pass that is interrupted too, since no later one may make the record again.
            code, what = ("invalid_usage", "the handler's usage") if record["kind"] == "usage" else ("invalid_chunk", "a chunk")
            self.mistake = self.mistake or PermanentError(code, f"{what} was refused: {error}")
            self.interrupt()
            self.advance()
        elif record["kind"] in ("wait", "close"):
            self.fail("invalid_wait", f"the handler's wait was refused: {error}")
        else:
            self.fail("invalid_checkpoint", f"the result of step {record.get('key')!r} was refused: {error}")

    def advance(self) -> None:
        """Is called after each change, by whoever made it."""
        if self.blocked:
            self.openings.advance()
            self.scheduler.advance()
        self.alert_supervisor()

    def alert_supervisor(self) -> None:
        """Leaves it asleep through a plain run of steps, where it has nothing to decide."""
        may_be_stuck = self.blocked and self.feed.stored == self.feed.queued
        if may_be_stuck or self.outcome is not None or self.interrupted or self.openings.need_timers():
            self.lease.changed.notify()

    def in_flight(self) -> bool:
        """Whether a step is at work, or about to be. One that is blocked on an inner wait is not."""
        return any(not attempt.blocked_on for attempt in self.tries)

    def interrupt(self) -> None:
        if not self.interrupted:
            self.interrupted, self.last_active = True, time.monotonic()
            for call in list(self.blocked.values()):
                if call.error is not None:  # Its failure is stored, and the handler has not gone past it.
                    self.recent[call.key] = None
                self.signal(call, Signal.INTERRUPT)
            self.feed.hurry()
            self.lease.changed.notify()

    def fail(self, code: str, message: str) -> None:
        with self.lock:
            if self.mistake is None and not self.interrupted:
                self.mistake = PermanentError(code, message)
            self.interrupt()
            self.lease.changed.notify()

    def abort(self, code: str, message: str) -> NoReturn:
        """Fails the run for a mistake in the handler that no retry would mend."""
        self.fail(code, message)
        raise Interrupted(message)

    def continue_as(self, run_input: object) -> NoReturn:
        with self.lock:
            if (attempt := self.try_around()) is not None:
                attempt.interrupted = True
                self.abort("invalid_continuation", f"step {attempt.call.key!r} continues the run: do so outside any step")
            if not self.interrupted and self.outcome is None:
                self.successor = {"input": run_input}
                self.interrupt()
        raise Interrupted

    def handler_ended(self, result: object, error: BaseException | None) -> None:
        with self.lock:
            self.outcome, self.ended_freely = (result, error), not (self.interrupted or self.lease.abandoned)
            if error is None:
                self.openings.send_closings()
            else:
                self.openings.drop_closings()
            self.feed.hurry()
            self.advance()
