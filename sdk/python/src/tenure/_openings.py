"""When a step that has no entry may run, and when a wait is opened or closed on the server."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from . import _json, models
from ._calls import Call, Signal, Try
from ._journal import Entry

if TYPE_CHECKING:
    from ._pass import Pass

MOST_OPEN_CHILDREN = 100
# A closing is dropped if the handler raises within this time, since it was then only unwinding.
_CLOSING_DELAY = 0.1


class Openings:
    def __init__(self, current: Pass) -> None:
        self._pass = current
        self.open_waits = current.lease.open_waits
        """The keys of the waits that the server has open or is about to, pauses between tries included."""
        self.held_back = False
        """Whether a call was not begun because the worker is stopping, or the run is cancelled."""
        self.closings_due = math.inf
        self._closings: list[models.JournalRecord] = []
        self._ready: dict[str, Call] = {}
        self._queued_children: dict[str, Call] = {}
        self._open_children: set[str] = set()
        self._must_be_stored = 0

    def start(self, call: Call) -> None:
        """Takes a blocked call that has no outcome yet."""
        is_child = bool(call.waits) and "child" in call.waits[0]
        if call.key in self.open_waits:
            if is_child:
                self._open_children.add(call.key)
        elif is_child:
            self._queued_children[call.key] = call
        else:
            self._ready[call.key] = call
        self.advance()

    def advance(self) -> None:
        while self._queued_children and len(self._open_children) < MOST_OPEN_CHILDREN:
            key = next(iter(self._queued_children))
            self._open_children.add(key)
            self._ready[key] = self._queued_children.pop(key)
        current = self._pass
        if not self._ready or current.interrupted or current.replay_only:
            return
        may_run = current.feed.stored >= self._must_be_stored and not (current.lease.lost or current.lease.in_doubt())
        for call in list(self._ready.values()):
            # A step in flight is to finish, so what it begins is not held back unless the run is cancelled.
            if current.lease.cancel_requested or (call.outer is None and (current.outcome is not None or current.stopping())):
                self.held_back = True
                del self._ready[call.key]
            elif call.waits:
                self._open(self._ready.pop(call.key))
            elif may_run:
                del self._ready[call.key]
                call.attempt = Try(current, call)
                current.tries.add(call.attempt)
                if call.key in current.lease.streamed:
                    current.lease.streamed.remove(call.key)
                    current.feed.send_output({"kind": "reset", "key": call.key})
                current.signal(call, Signal.RUN)

    def _open(self, call: Call) -> None:
        self.open_waits.add(call.key)
        if call.outer is not None:
            self._pass.observer.wait_inside_step(call.outer.call.key, call.key)
        for wait in call.waits:
            if call.outer is not None:
                wait["inside"] = call.outer.call.key
            self._pass.feed.send({"kind": "wait", "wait": wait}, len(_json.encode(wait)))

    def is_starting(self) -> bool:
        """Whether a step only waits for a record to be stored, or for the lease to be renewed."""
        return bool(self._ready) and not (self._pass.replay_only or self._pass.interrupted)

    def need_timers(self) -> bool:
        return bool(self.open_waits or self._closings)

    def ended(self, entry: Entry) -> None:
        """Takes an entry that is new since the lease began."""
        self.open_waits.discard(entry.key)
        self._open_children.discard(entry.key)
        call = self._pass.blocked.get(entry.key)
        if call is not None and entry.kind == "retry" and not call.recorded:
            call.tries = entry.tries
            self.start(call)

    def forget(self, call: Call) -> None:
        self._ready.pop(call.key, None)
        self._queued_children.pop(call.key, None)

    def send_first(self, record: models.JournalRecord) -> None:
        """Sends a record that must be stored before another step runs."""
        self._must_be_stored = self._pass.feed.send(record)

    def hold_closing(self, key: str, seconds: float) -> None:
        self._closings.append({"kind": "close", "key": key, "seconds": round(seconds, 3)})
        self.closings_due = min(self.closings_due, time.monotonic() + _CLOSING_DELAY)

    def send_closings(self) -> None:
        for record in self._closings:
            self._pass.recent[record["key"]] = None
            self.send_first(record)
        self.drop_closings()

    def drop_closings(self) -> None:
        self._closings, self.closings_due = [], math.inf
