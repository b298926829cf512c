"""A worker while it runs: its polls, and the passes that they start."""

from __future__ import annotations

import asyncio
import functools
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import models
from ._cancellation import Cancellation
from ._client import Client
from ._errors import APIError, Cancelled, TenureError, log
from ._handler import Handler
from ._journal import JournalCache
from ._lease import ServerLease, spawn
from ._pass import Observer
from ._request import backoff, passing
from ._slots import MOST_HANDLERS, HandlerVersion, Poll, Slots
from ._work import Work

T = TypeVar("T")

# How long a worker that must exit goes on trying to end its leases.
_SHUTDOWN_GRACE = 3.0
# How many runs may leave threads running after their lease, and give their slot to another run.
_MOST_STUCK_RUNS = 64


class Serving:
    def __init__(
        self, client: Client, name: str, concurrency: int, loop: asyncio.AbstractEventLoop, stop: Callable[[BaseException], None]
    ) -> None:
        self._name, self._concurrency, self._loop, self._stop = name, concurrency, loop, stop
        self._draining, self._abandoning, self._exiting = Cancellation(), Cancellation(), Cancellation()
        self._polling_client = client.with_options(max_retries=0, cancellation=self._draining)
        self._lease_client = client.with_options(max_retries=0, cancellation=self._exiting)
        self._journals = JournalCache()
        self._stuck_runs = threading.Semaphore(_MOST_STUCK_RUNS)
        self._idle = threading.Condition()
        self._busy = 0
        self._unanswered = False
        self._handlers: dict[HandlerVersion, Handler] = {}
        self._unknown: set[HandlerVersion] = set()

    def start(self, handlers: dict[HandlerVersion, Handler]) -> None:
        self._handlers = dict(handlers)
        self._go(self._register)

    def drain(self, timeout: float) -> None:
        for signal, seconds in (self._draining, timeout), (self._abandoning, _SHUTDOWN_GRACE):
            signal.cancel()
            with self._idle:
                self._idle.wait_for(lambda: self._busy == 0, seconds)
        self._exiting.cancel()

    def _go(self, function: Callable[..., None], *args: object) -> None:
        """Starts work that draining waits for. If it fails, the worker stops with its error."""

        def work() -> None:
            try:
                function(*args)
            except Cancelled:
                pass
            except Exception as error:
                self._stop(error)
            finally:
                with self._idle:
                    self._busy -= 1
                    self._idle.notify()

        with self._idle:
            self._busy += 1
        spawn(work)

    def _persist(self, method: Callable[..., T], **fields: Any) -> T:
        """Repeats a call until the server answers it or the worker stops."""
        failures = 0
        while True:
            try:
                answer = method(**fields)
            except TenureError as error:
                if not passing(error):
                    raise
                if not self._unanswered:
                    log.warning("Tenure is not answering, and the worker keeps trying: %s", error)
                self._unanswered, failures = True, failures + 1
                self._draining.wait(backoff(failures, error, first=0.05, longest=2))
            else:
                self._unanswered = False
                return answer

    def _register(self) -> None:
        for handler in self._handlers.values():
            stored = self._register_one(handler)
            log.info("serving %s version %d in namespace %s", handler.name, stored["version"], stored["namespace"])
        keys = list(self._handlers)
        for first in range(0, len(keys), MOST_HANDLERS):
            slots = Slots(keys[first : first + MOST_HANDLERS], self._concurrency)
            self._open(slots, slots.next_poll())

    def _register_one(self, handler: Handler) -> models.Handler:
        register = functools.partial(self._persist, self._polling_client.register_handler, handler=handler.name)
        try:
            return register(**handler.registration)
        except APIError as conflict:
            legacy = handler.legacy_registration() if conflict.code == "handler_conflict" else None
            if legacy is None:
                raise
            try:
                stored = register(**legacy)
            except APIError:
                raise conflict from None
        handler.use_legacy_schemas()
        log.warning(
            "%s version %d keeps the schemas that an earlier release stored: raise its version for all of its hints to count",
            handler.name,
            stored["version"],
        )
        return stored

    def _open(self, slots: Slots, poll: Poll | None) -> None:
        if poll is not None and not self._draining.cancelled:
            self._go(self._poll, slots, poll)

    def _poll(self, slots: Slots, poll: Poll) -> None:
        asked = time.monotonic()
        leases = self._ask(poll)
        self._open(slots, slots.answered(poll, [_handler_of(lease) for lease in leases]))
        while len(leases) > 1:
            self._go(self._work, leases.pop(0), asked, slots)
        if leases:  # The last needs no new thread.
            self._work(leases[0], asked, slots)

    def _ask(self, poll: Poll) -> list[models.Lease]:
        handlers = [{"handler": name, "handler_version": version, "slots": n} for (name, version), n in poll.slots.items()]
        try:
            result = self._persist(
                self._polling_client.poll_leases, handlers=handlers, worker=self._name, wait_seconds=poll.seconds
            )
        except APIError as error:
            if error.status in (400, 401, 403):
                raise
            if error.status in (404, 405):
                log.warning("the server is older than this worker, which keeps trying until it is upgraded: %s", error)
            else:
                log.warning("asking for runs failed: %s", error)
            self._draining.wait(5)
            return []
        # They are not registered again, since deleting a version is how it is rolled back.
        for key in map(_handler_of, result["unknown"]):
            if key not in self._unknown:
                self._unknown.add(key)
                log.warning("%s version %d has been deleted, and gets no runs until it is registered again", *key)
        return result["leases"]

    def _work(self, granted: models.Lease, asked: float, slots: Slots) -> None:
        def free_slot() -> None:
            self._open(slots, slots.release(_handler_of(granted)))

        handler = self._handlers[_handler_of(granted)]
        run_id, lease = granted["run_id"], ServerLease(self._lease_client, granted, asked)
        journal = self._journals.take(run_id, lease.head["seq"])
        work = Work(handler, lease, journal, self._loop, self._draining, Observer(run_id))
        forget = self._abandoning.on_cancel(lease.abandon)
        try:
            work.run(keep_journal=lambda: self._journals.put(run_id, journal))
        except TenureError as error:
            log.warning("the lease on run %s ended without its outcome: %s", run_id, error)
        except Exception:
            log.exception("the work on run %s broke off, and its lease is left to run out", run_id)
        finally:
            forget()
            if work.stuck_threads:
                spawn(self._outwait, run_id, work.stuck_threads, free_slot)
            else:
                free_slot()

    def _outwait(self, run_id: str, threads: list[threading.Thread], free_slot: Callable[[], None]) -> None:
        """A thread cannot be stopped. Past the limit it keeps its slot, so that such threads cannot pile up."""
        keeps_slot = not self._stuck_runs.acquire(blocking=False)
        if not keeps_slot:
            free_slot()
        slot = "keeps its slot until it ends" if keeps_slot else "has given up its slot"
        log.warning("a thread of run %s is still running after its lease, and %s", run_id, slot)
        for thread in threads:
            thread.join()
        if keeps_slot:
            free_slot()
        else:
            self._stuck_runs.release()


def _handler_of(item: models.Lease | models.FreeSlots) -> HandlerVersion:
    return item["handler"], item["handler_version"]
