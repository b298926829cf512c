"""When a poll opens and what it asks for. docs/journal.md gives the rules."""

from __future__ import annotations

import threading
from dataclasses import dataclass

HandlerVersion = tuple[str, int]

# The server's bounds on one poll.
MOST_HANDLERS = 1000
_MOST_SLOTS = 1_000_000

# With two polls open, a run finds one of them while the other is being answered.
_USUAL_POLLS = 2
_MOST_POLLS = 4

_LONG_SECONDS = 30
_SHORT_SECONDS = 1


@dataclass(frozen=True)
class Poll:
    slots: dict[HandlerVersion, int]
    seconds: int


class Slots:
    """A slot is free, named by one open poll, or filled by a run, so no lease ever waits for one.

    Each method gives the poll that its caller must now open, if there is one.
    """

    def __init__(self, handlers: list[HandlerVersion], concurrency: int) -> None:
        self._lock = threading.RLock()
        self._free = dict.fromkeys(handlers, min(concurrency, _MOST_SLOTS))
        self._open: list[Poll] = []

    def release(self, handler: HandlerVersion) -> Poll | None:
        """Frees the slot of a run."""
        with self._lock:
            self._free[handler] = self._free.get(handler, 0) + 1
            return self.next_poll()

    def answered(self, poll: Poll, leased: list[HandlerVersion]) -> Poll | None:
        """Frees the slots of a poll that its leases have not filled."""
        with self._lock:
            self._open = [other for other in self._open if other is not poll]
            for handler, count in poll.slots.items():
                self._free[handler] = self._free.get(handler, 0) + count
            for handler in leased:
                self._free[handler] -= 1
                if not self._free[handler]:
                    del self._free[handler]
            # These slots join the short poll's when that ends, so an idle worker's polls merge.
            return None if not leased and self._short_is_open() else self.next_poll()

    def next_poll(self) -> Poll | None:
        with self._lock:
            if not self._free or len(self._open) == _MOST_POLLS:
                return None
            if len(self._open) >= _USUAL_POLLS and all(self._is_named(handler) for handler in self._free):
                return None
            # No further poll can open, so one must end soon and take up the slots that are freed meanwhile.
            short = len(self._open) == _MOST_POLLS - 1 and not self._short_is_open()
            poll, self._free = Poll(self._free, _SHORT_SECONDS if short else _LONG_SECONDS), {}
            self._open.append(poll)
            return poll

    def _is_named(self, handler: HandlerVersion) -> bool:
        return any(handler in poll.slots for poll in self._open)

    def _short_is_open(self) -> bool:
        return any(poll.seconds == _SHORT_SECONDS for poll in self._open)
