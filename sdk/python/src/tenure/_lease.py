"""The right to work on a run, and the calls that are made with it."""

from __future__ import annotations

import itertools
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from . import models
from ._cancellation import Cancellation
from ._client import Client
from ._errors import APIError, Interrupted, TenureError
from ._request import backoff, passing
from ._upload import Content

T = TypeVar("T")

THREAD_NAME = "tenure"

# Bounds how long a handler that takes no steps goes without hearing of a cancel.
_LONGEST_HEARTBEAT_INTERVAL = 3.0
# Lets quick reports, and those of replayed steps, share one write.
_PROGRESS_DELAY = 0.1
# The server is silent while it makes a large file durable.
_ARTIFACT_TIMEOUT = 300.0
_POLL_SECONDS = 30


def spawn(function: Callable[..., object], *args: object) -> threading.Thread:
    # A daemon, so that a step that never returns cannot keep the process from exiting.
    thread = threading.Thread(target=function, args=args, name=THREAD_NAME, daemon=True)
    thread.start()
    return thread


def refused(error: TenureError) -> bool:
    """Whether the server will never take what the handler made."""
    return isinstance(error, APIError) and not error.retryable and error.code not in ("lease_lost", "unauthenticated", "internal")


class Lease(ABC):
    """What a pass needs of a server. The test kit has one in memory."""

    def __init__(self, granted: models.Lease) -> None:
        self.granted = granted
        self.head = granted["journal"]
        self.lock = threading.RLock()
        """Guards all the state of the lease and its pass."""
        self.changed = threading.Condition(self.lock)
        """Wakes the supervisor."""
        self.cancellation = Cancellation()
        self.cancel_requested = False
        """Set under the lock before the cancellation, whose callbacks must run without it."""
        self.open_waits = set(self.head["open_waits"])
        self.written = self.head.get("written", 0)
        """How many of the chunks and usage records from outside any step are stored, or have been sent."""
        self.streamed = set(self.head.get("streamed", ()))
        """The steps whose next try makes their chunks void."""
        self.output_numbers = itertools.count(1)
        self.lost: TenureError | None = None
        self.abandoned = False

    def lose(self, error: TenureError) -> None:
        with self.lock:
            self.lost = self.lost or error
            self.changed.notify()
        self.cancellation.cancel()

    def abandon(self) -> None:
        """Has the lease given back now, whether or not the handler has returned."""
        with self.lock:
            self.abandoned = True
            self.changed.notify()
        self.cancellation.cancel()

    @abstractmethod
    def append(self, records: list[models.JournalRecord], after: int) -> models.JournalPage: ...
    @abstractmethod
    def read(self, after: int) -> models.JournalPage: ...
    @abstractmethod
    def poll(self, after: int, stop: Cancellation) -> models.JournalPage: ...
    @abstractmethod
    def park(self, after: int) -> None: ...
    @abstractmethod
    def complete(self, result: Any, successor: models.Successor | None, pending: list[str], delivered: int) -> None: ...
    @abstractmethod
    def fail(self, error: models.RunError, retryable: bool, retry_after: float, strike: list[str]) -> None: ...
    @abstractmethod
    def release(self) -> None: ...
    @abstractmethod
    def save_artifact(self, name: str, content: Content) -> models.Artifact: ...
    @abstractmethod
    def report(self, progress: models.Progress) -> None: ...

    def in_doubt(self) -> bool:
        """Whether the lease may have run out. A worker that was paused must begin no step that another has finished."""
        return False

    def next_heartbeat(self) -> float:
        """A time of the monotonic clock."""
        return math.inf

    @abstractmethod
    def heartbeat(self, last: bool = False) -> None:
        """Renews the lease if that is due. The last call only sends progress that is left."""


class ServerLease(Lease):
    def __init__(self, client: Client, granted: models.Lease, asked: float) -> None:
        super().__init__(granted)
        self._seconds = granted["lease_seconds"]
        self._retry_budget = max(self._seconds, 10)
        self._client = client.with_options(timeout=self._retry_budget)
        self._interval = min(self._seconds / 3, _LONGEST_HEARTBEAT_INTERVAL)
        # When the call was sent that granted or last renewed the lease.
        self._renewed = asked
        self._due = time.monotonic() + self._interval
        self._progress: models.Progress | None = None

    def append(self, records: list[models.JournalRecord], after: int) -> models.JournalPage:
        return self._call(self._client.append_journal, records=records, after=after)

    def read(self, after: int) -> models.JournalPage:
        return self._call(self._client.read_journal, after=after)

    def poll(self, after: int, stop: Cancellation) -> models.JournalPage:
        return self._call(self._client.with_options(cancellation=stop).read_journal, after=after, wait_seconds=_POLL_SECONDS)

    def park(self, after: int) -> None:
        self._call(self._client.park_lease, after=after)

    def complete(self, result: Any, successor: models.Successor | None, pending: list[str], delivered: int) -> None:
        self._call(
            self._client.complete_lease, result=result, continue_as=successor, pending=pending or None, delivered=delivered
        )

    def fail(self, error: models.RunError, retryable: bool, retry_after: float, strike: list[str]) -> None:
        fail = self._client.fail_lease
        self._call(fail, error=error, retryable=retryable, retry_after_seconds=retry_after or None, strike=strike or None)

    def release(self) -> None:
        self._call(self._client.release_lease)

    def save_artifact(self, name: str, content: Content) -> models.Artifact:
        """A refusal is the handler's to deal with, unless it is of the lease."""
        client = self._client.with_options(timeout=_ARTIFACT_TIMEOUT, max_retries=4, cancellation=self.cancellation)
        try:
            return client.save_artifact(content, lease_token=self.granted["lease_token"], name=name)
        except APIError as error:
            if error.code != "lease_lost":
                raise
            self.lose(error)
            raise Interrupted from None

    def report(self, progress: models.Progress) -> None:
        with self.lock:
            if self._progress is None:
                self._due = min(self._due, time.monotonic() + _PROGRESS_DELAY)
                self.changed.notify()
            self._progress = progress

    def in_doubt(self) -> bool:
        return time.monotonic() - self._renewed >= self._seconds and not self.cancellation.cancelled

    def next_heartbeat(self) -> float:
        return math.inf if self.lost else 0 if self.in_doubt() else self._due

    def heartbeat(self, last: bool = False) -> None:
        sent = time.monotonic()
        with self.lock:
            if self.lost or (self._progress is None if last else sent < self.next_heartbeat()):
                return
            progress, self._progress, self._due = self._progress, None, sent + self._interval
        # One frontend that hangs must not use up the lease.
        client = self._client.with_options(timeout=max(self._seconds / 3, 1))
        try:
            if self._call(client.heartbeat_lease, progress=progress)["cancel_requested"]:
                self.cancellation.cancel()
            self._renewed = sent
        except TenureError as error:
            self.lose(error)

    def _call(self, method: Callable[..., T], **fields: Any) -> T:
        """Repeats a call for as long as the lease could still be good."""
        failures, give_up = 0, math.inf
        while True:
            try:
                return method(lease_token=self.granted["lease_token"], **fields)
            except TenureError as error:
                if isinstance(error, APIError) and error.code == "unavailable":
                    give_up = math.inf  # The server spares leases through its own outages.
                failures, give_up = failures + 1, min(give_up, time.monotonic() + self._retry_budget)
                pause = backoff(failures, error, first=0.05, longest=2)
                if not passing(error) or time.monotonic() + pause > give_up:
                    raise
                time.sleep(pause)
