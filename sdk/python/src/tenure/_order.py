"""Which entry of the journal the handler is given next."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ._calls import Call
from ._journal import Entry, Journal


class Order:
    def __init__(self, journal: Journal, blocked: Mapping[str, Call], is_unneeded: Callable[[Entry], bool]) -> None:
        self._journal, self._blocked, self._is_unneeded = journal, blocked, is_unneeded
        self._next = 0
        self._done: set[int] = set()
        """The indexes of the entries that were delivered, or passed in silence."""
        self._passed_over: set[int] = set()
        self.has_passed_over = False

    def head(self) -> Entry | None:
        """The next entry, whether or not it has been asked for."""
        entries, latest = self._journal.entries, self._journal.latest
        while self._next < len(entries):
            entry = entries[self._next]
            if self._next not in self._done and entry.kind != "retry" and latest.get(entry.key) is entry:
                if entry.key in self._blocked or not self._is_unneeded(entry):
                    return entry
                self._done.add(self._next)
            self._next += 1
        return None

    def ready(self) -> Entry | None:
        """The next entry if it can be delivered. A closing waits for the handler to give its call up again."""
        entry = self.head()
        return entry if entry is not None and entry.key in self._blocked and entry.kind != "closed" else None

    def delivered(self, entry: Entry) -> None:
        self._done.add(entry.index)

    def ask(self, entry: Entry) -> bool:
        """Tells whether the entry is to be served at once. For one that was passed over, delivery moves back."""
        if entry.index in self._done and entry.kind != "closed":
            return True
        self._done.discard(entry.index)
        self._next = min(self._next, entry.index)
        return False

    def pass_over(self) -> list[Entry]:
        """Moves on to the earliest entry that has been asked for. Gives those that are passed over for the first time."""
        self.has_passed_over = True
        passed = []
        while (entry := self.head()) is not None and entry.key not in self._blocked:
            if entry.index not in self._passed_over:
                self._passed_over.add(entry.index)
                passed.append(entry)
            self._next += 1
        return passed

    def serve_at_once(self) -> None:
        """Takes every entry so far out of the order."""
        self._done.update(range(len(self._journal.entries)))
