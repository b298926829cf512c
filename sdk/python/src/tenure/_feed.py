"""Sends a pass's records, and keeps its copy of the journal up to date."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from . import models
from ._cancellation import Cancellation
from ._errors import TenureError
from ._journal import Entry, Journal
from ._lease import Lease, refused, spawn

BATCH_BYTES = 3 << 20
_BATCH_RECORDS = 1000
# A server that is shutting down answers a poll at once.
_EMPTY_POLL_PAUSE = 0.05


class Feed:
    """Its methods but catch_up and flush are called with the lease's lock held, and it holds that when it calls back."""

    def __init__(
        self,
        lease: Lease,
        journal: Journal,
        on_entries: Callable[[list[Entry]], None],
        on_refusal: Callable[[models.JournalRecord, TenureError], None],
    ) -> None:
        self._lease, self._journal, self._on_entries, self._on_refusal = lease, journal, on_entries, on_refusal
        self.queued = self.stored = 0
        """Counts of records. One that was refused counts as stored."""
        self.due = math.inf
        """When the first open wait runs out of time, by the monotonic clock."""
        self._queue: deque[tuple[models.JournalRecord, int]] = deque()
        self._outcomes: dict[str, models.JournalRecord] = {}
        self._has_work = threading.Condition(lease.lock)
        self._closed = Cancellation()
        self._has_writer = self._sending = self._polling = self._wants_outcomes = False

    def send(self, record: models.JournalRecord, size: int = 0, caller_flushes: bool = False) -> int:
        """Gives the value that `stored` will have once this record is."""
        if record["kind"] in ("step", "failure"):
            self._outcomes[record["key"]] = record
        self._queue.append((record, size))
        self.queued += 1
        if not caller_flushes:
            self._wake_writer()
        return self.queued

    def watch(self, wanted: bool) -> None:
        """Says whether a wait is open, so that a poll must bring its outcome."""
        self._wants_outcomes = wanted
        if wanted and not self._polling:
            self._polling = True
            spawn(self._poll)

    def close(self) -> None:
        """Leaves the journal to its next user."""
        self._closed.cancel()
        self._has_work.notify()

    def catch_up(self) -> None:
        """Reads what the cache lacks. If a wait is open it reads in any case, to learn when that is due."""
        more = self._journal.seq < self._lease.head["seq"] or bool(self._lease.head["open_waits"])
        while more:
            page = self._lease.read(self._journal.seq)
            self._take(page)
            more = page.get("more", False) and self._journal.seq < self._lease.head["seq"]
            self._lease.heartbeat()

    def flush(self) -> None:
        """Sends a batch unless one is in flight. A thread that would only wait for the writer saves two switches so."""
        with self._lease.lock:
            if not self._can_send():
                return
            batch, self._sending = self._next_batch(), True
        try:
            self._store(batch)
        except Exception as error:  # The pass must not wait for ever, whatever went wrong.
            self._lease.lose(_as_loss(error))
        with self._lease.lock:
            self._sending = False
            self._wake_writer()

    def _can_send(self) -> bool:
        return bool(self._queue) and not (self._sending or self._closed.cancelled or self._lease.lost)

    def _wake_writer(self) -> None:
        if self._can_send():
            if not self._has_writer:
                self._has_writer = True
                spawn(self._write)
            self._has_work.notify()

    def _write(self) -> None:
        while not self._closed.cancelled:
            self.flush()
            with self._has_work:
                self._has_work.wait_for(lambda: self._can_send() or self._closed.cancelled)

    def _next_batch(self) -> list[models.JournalRecord]:
        batch: list[models.JournalRecord] = []
        room = BATCH_BYTES
        while self._queue and len(batch) < _BATCH_RECORDS:
            room -= self._queue[0][1]
            if batch and room < 0:
                break
            batch.append(self._queue.popleft()[0])
        return batch

    def _store(self, batch: list[models.JournalRecord]) -> None:
        try:
            page = self._lease.append(batch, self._journal.seq)
        except TenureError as error:
            if not refused(error):
                raise
            if len(batch) > 1:
                for record in batch:
                    self._store([record])
                return
            with self._lease.lock:
                self.stored += 1
                self._on_refusal(batch[0], error)
            return
        while page.get("more") and not self._closed.cancelled:
            self._take(page)
            page = self._lease.read(self._journal.seq)
        self._take(page, stored=len(batch))

    def _poll(self) -> None:
        try:
            while True:
                with self._lease.lock:
                    if not self._wants_outcomes or self._lease.cancellation.cancelled:
                        self._polling = False
                        return
                page = self._lease.poll(self._journal.seq, self._closed)
                if page["entries"] or page.get("cancel_requested"):
                    self._take(page)
                elif self._closed.wait(_EMPTY_POLL_PAUSE):
                    return
        except Exception as error:
            if not self._closed.cancelled:
                self._lease.lose(_as_loss(error))

    def _take(self, page: models.JournalPage, stored: int = 0) -> None:
        with self._lease.lock:
            if self._closed.cancelled:
                return
            entries, journal = page["entries"], self._journal
            # An answer that another has overtaken knows nothing of the timers that were set meanwhile.
            if stored or not entries or entries[-1]["seq"] > journal.seq:
                self.due = time.monotonic() + page.get("due_in_seconds", math.inf)
            added = [
                journal.add(entry, self._outcomes.pop(entry["key"]) if entry.get("own") else entry)
                for entry in entries
                if entry["seq"] > journal.seq
            ]
            self.stored += stored
            self._lease.cancel_requested |= page.get("cancel_requested", False)
            self._on_entries(added)
        if page.get("cancel_requested"):
            self._lease.cancellation.cancel()


def _as_loss(cause: Exception) -> TenureError:
    return cause if isinstance(cause, TenureError) else TenureError(f"the journal could not be read or written: {cause!r}")
