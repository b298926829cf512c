"""Sends a pass's records, and keeps its copy of the journal up to date."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from . import _json, models
from ._cancellation import Cancellation
from ._errors import TenureError
from ._journal import Entry, Journal
from ._lease import Lease, refused, spawn

BATCH_BYTES = 3 << 20
_BATCH_RECORDS = 1000
# A server that is shutting down answers a poll at once.
_EMPTY_POLL_PAUSE = 0.05
# The least time between two calls that hold only output, so that more chunks share a commit.
_OUTPUT_INTERVAL = 0.1
# About what a record of output takes, apart from its key and its content.
_OUTPUT_OVERHEAD = 80


def is_output(record: models.JournalRecord) -> bool:
    """Whether it is for the run's readers, and so makes no entry in the journal."""
    return record["kind"] in ("chunk", "reset", "usage")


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
        self.urgent = 0
        """The records up to this count are sent at once. Those after it are output, which may wait for more."""
        self.due = math.inf
        """When the first open wait runs out of time, by the monotonic clock."""
        self._queue: deque[tuple[models.JournalRecord, int]] = deque()
        self._outcomes: dict[str, models.JournalRecord] = {}
        self._has_work = threading.Condition(lease.lock)
        self._closed = Cancellation()
        self._has_writer = self._sending = self._polling = self._wants_outcomes = False
        self._output_due = -math.inf
        self._output_bytes = 0
        self._output_refused = self._ending = False

    def send(self, record: models.JournalRecord, size: int = 0, caller_flushes: bool = False) -> int:
        """Gives the value that `stored` will have once this record is."""
        if record["kind"] in ("step", "failure"):
            self._outcomes[record["key"]] = record
        self._queue.append((record, size))
        self.urgent = self.queued = self.queued + 1
        if not caller_flushes:
            self._wake_writer()
        return self.queued

    def send_output(self, record: models.JournalRecord, size: int = 0) -> None:
        if self._output_refused or self._closed.cancelled:
            return
        record["number"] = next(self._lease.output_numbers)
        size += _OUTPUT_OVERHEAD + len(_json.encode(record.get("key")))
        self._queue.append((record, size))
        self.queued, self._output_bytes = self.queued + 1, self._output_bytes + size
        # Otherwise the writer already waits for the interval to pass.
        if len(self._queue) == 1 or self._is_full():
            self._wake_writer()

    def hurry(self) -> None:
        """Says that the pass is ending, so that output waits no longer."""
        self._ending = True
        self._wake_writer()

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
            if not self._can_send() or self._pause() > 0:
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

    def _pause(self) -> float:
        """How long what is in the queue may still wait."""
        if self.urgent > self.stored or self._ending or self._is_full():
            return 0
        return self._output_due - time.monotonic()

    def _is_full(self) -> bool:
        return len(self._queue) >= _BATCH_RECORDS or self._output_bytes >= BATCH_BYTES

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
                if not self._closed.cancelled and (pause := self._pause()) > 0:
                    self._has_work.wait(pause)

    def _next_batch(self) -> list[models.JournalRecord]:
        batch: list[models.JournalRecord] = []
        room = BATCH_BYTES
        while self._queue and len(batch) < _BATCH_RECORDS:
            room -= self._queue[0][1]
            if batch and room < 0:
                break
            record, size = self._queue.popleft()
            batch.append(record)
            if is_output(record):
                self._output_bytes, self._output_due = self._output_bytes - size, time.monotonic() + _OUTPUT_INTERVAL
        return batch

    def _store(self, batch: list[models.JournalRecord]) -> None:
        if self._output_refused:  # Readers must not get what follows a gap.
            kept = [record for record in batch if not is_output(record)]
            with self._lease.lock:
                self.stored += len(batch) - len(kept)
                self._on_entries([])
            if not (batch := kept):
                return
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
                self._output_refused |= is_output(batch[0])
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
