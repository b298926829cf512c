"""Keeps the time for a pass: renews its lease, passes over what is not asked for, and decides when it is over."""

from __future__ import annotations

import math
import time

from ._journal import Entry
from ._pass import Pass
from ._timing import SHORT_WAIT, UNASKED, UNASKED_AGAIN, UNWIND

# How often threads are looked at while they hold up a delivery, at first and at length.
_FIRST_POLL = 0.0002
_LONGEST_POLL = 0.02
# How late the outcome of a timer may be and still find its lease.
_LATE_TIMER = 2.0


class Supervisor:
    def __init__(self, current: Pass, linger: float = SHORT_WAIT) -> None:
        self._pass, self._linger = current, linger
        self.park_after: int | None = None
        """Set if the pass was interrupted to wait: the seq of the last entry that the handler was given."""

    def watch(self) -> None:
        """Returns when the lease can be ended."""
        current, lease = self._pass, self._pass.lease
        forget = lease.cancellation.on_cancel(self._wake)
        while True:
            with current.lock:
                now = time.monotonic()
                if (review := self._review(now)) is None:
                    current.interrupt()
                    current.feed.close()
                    break
                pause = min(review, current.openings.closings_due, lease.next_heartbeat()) - now
                if pause > 0:
                    lease.changed.wait(min(pause, 60))
            lease.heartbeat()
        forget()

    def _wake(self) -> None:
        with self._pass.lock:
            self._pass.lease.changed.notify()

    def _review(self, now: float) -> float | None:
        """Does what is due. Gives the time to look again, or None if the pass is over."""
        current, lease = self._pass, self._pass.lease
        if lease.abandoned:
            return None
        if lease.lost:
            current.interrupt()
            return self._unwinding(now)
        if now >= current.openings.closings_due:
            current.openings.send_closings()
        current.openings.advance()
        if current.next_entry() is not None:
            current.scheduler.advance()
            if current.next_entry() is not None:
                return self._soon(now)
        busy = current.feed.stored < current.feed.queued or current.in_flight() or current.openings.is_starting()
        if current.interrupted or current.outcome is not None:
            current.feed.watch(busy and bool(current.openings.open_waits))
            if busy:
                current.last_active = now
                return math.inf
            return self._unwinding(now)
        review = math.inf
        if current.blocked and (head := current.order.head()) is not None:
            review = self._held_up(head, now)
        elif current.blocked and not busy:
            review = self._quiet(now)
        # A stream may leave output unsent all the time, and must not keep a timer from ending.
        if not current.interrupted and current.feed.stored >= current.feed.urgent:
            current.feed.watch(bool(current.openings.open_waits))
        return review

    def _soon(self, now: float) -> float:
        return now + min(max((now - self._pass.last_active) / 2, _FIRST_POLL), _LONGEST_POLL)

    def _unwinding(self, now: float) -> float | None:
        deadline = self._pass.last_active + UNWIND
        return deadline if self._pass.outcome is None and now < deadline else None

    def _held_up(self, head: Entry, now: float) -> float:
        """The next entry has not been asked for, or is a closing that the handler has not made again."""
        current = self._pass
        asked = head.key in current.blocked
        due = current.last_active + (head.seconds + 1 if asked else UNASKED_AGAIN if current.order.has_passed_over else UNASKED)
        if now < due:
            return due
        if not current.scheduler.at_rest():
            return now + _LONGEST_POLL
        if asked:
            current.deliver(head)
        elif passed := current.order.pass_over():
            current.observer.passed_over(passed)
        current.scheduler.advance()
        return now

    def _quiet(self, now: float) -> float:
        """Nothing can happen unless the handler makes a call or a wait ends."""
        current = self._pass
        if not current.scheduler.at_rest():
            return self._soon(now)
        gives_back = current.openings.held_back or current.lease.cancellation.cancelled
        due = now if gives_back else current.last_active + current.scheduler.grace()
        if not (current.stopping() or current.replay_only):
            if -_LATE_TIMER < current.feed.due - now < SHORT_WAIT:
                due = max(due, current.feed.due + _LATE_TIMER)
            if now < current.last_outcome + self._linger and self._expects_outcomes():
                due = max(due, current.last_outcome + self._linger)
        if now < due:
            # The grace may shrink meanwhile, as the handler's threads come to rest.
            return min(due, now + 0.1)
        if current.openings.closings_due < math.inf:
            current.openings.send_closings()
            return now
        if not gives_back and current.openings.open_waits:
            self.park_after = current.journal.seq
        current.interrupt()
        return now

    def _expects_outcomes(self) -> bool:
        waits = (call.waits[0] for call in self._pass.blocked.values() if call.waits)
        return any(kind in wait for wait in waits for kind in ("child", "children", "event", "events"))
