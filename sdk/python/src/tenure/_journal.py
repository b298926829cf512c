"""A worker's copy of a run's journal, and the cache that keeps it between leases."""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from typing import Any

from . import _json, models

CACHE_BYTES = 256 << 20

# About what Python needs for an entry, apart from its texts.
_ENTRY_BYTES = 400


class Entry:
    """Holds its value as text, so that a handler which changes what it was given does not change the journal."""

    __slots__ = ("answered_by", "error", "hint", "index", "inside", "key", "kind", "seconds", "seq", "settled", "text", "tries")

    def __init__(self, index: int, sent: models.JournalEntry, content: models.JournalEntry | models.JournalRecord) -> None:
        self.index, self.seq, self.key, self.kind = index, sent["seq"], sent["key"], sent["kind"]
        self.settled, self.tries, self.seconds = sent.get("settled", False), sent.get("tries", 0), sent.get("seconds", 0)
        self.error, self.hint, self.inside = content.get("error"), content.get("hint"), content.get("inside")
        self.answered_by = sent.get("answered_by")
        self.text = _json.encode(content.get("value"))

    def value(self) -> Any:
        return json.loads(self.text.decode())


class Journal:
    def __init__(self) -> None:
        self.seq = 0
        self.size = 0
        self.entries: list[Entry] = []
        """In order. It includes those that have been replaced."""
        self.latest: dict[str, Entry] = {}
        self.parts: dict[str, dict[int, Entry]] = {}
        """The outcomes of a fan-out's children, by the wait's key and the child's place."""

    def add(self, sent: models.JournalEntry, content: models.JournalEntry | models.JournalRecord) -> Entry:
        entry = Entry(len(self.entries), sent, content)
        self.entries.append(entry)
        if entry.kind == "part":
            self.parts.setdefault(entry.inside or "", {})[sent.get("place", 0)] = entry
        else:
            self.latest[entry.key] = entry
        self.seq = entry.seq
        self.size += _ENTRY_BYTES + len(entry.key) + len(entry.text)
        if entry.hint or entry.error:
            self.size += 4 * len(_json.encode([entry.hint, entry.error]))
        return entry


class JournalCache:
    """Drops the journals that were used longest ago."""

    def __init__(self, most_bytes: int = CACHE_BYTES) -> None:
        self._lock = threading.Lock()
        self._most_bytes = self._free = most_bytes
        self._journals: OrderedDict[str, Journal] = OrderedDict()

    def take(self, run_id: str, last_seq: int) -> Journal:
        """The caller has the journal to itself until it puts it back."""
        with self._lock:
            journal = self._journals.pop(run_id, None) or Journal()
            self._free += journal.size
        # A copy that is ahead of the server is from before its database was restored.
        return journal if journal.seq <= last_seq else Journal()

    def put(self, run_id: str, journal: Journal) -> None:
        with self._lock:
            if replaced := self._journals.pop(run_id, None):
                self._free += replaced.size
            if 0 < journal.size <= self._most_bytes:
                self._journals[run_id] = journal
                self._free -= journal.size
            while self._free < 0:
                self._free += self._journals.popitem(last=False)[1].size
