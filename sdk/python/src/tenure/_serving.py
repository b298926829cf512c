"""A worker while it runs: its pollers, and the passes that they start."""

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
from ._work import Work

T = TypeVar("T")

# With one poller, a burst of runs would be taken one round trip at a time.
_POLLERS = 4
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

    def start(self, handlers: list[Handler]) -> None:
        self._go(self._register, handlers)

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

    def _register(self, handlers: list[Handler]) -> None:
        for handler in handlers:
            stored = self._register_one(handler)
            log.info("serving %s version %d in namespace %s", handler.name, stored["version"], stored["namespace"])
        for handler in handlers:
            slots = threading.Semaphore(self._concurrency)
            for _ in range(min(self._concurrency, _POLLERS)):
                self._go(self._poll, handler, slots)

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

    def _poll(self, handler: Handler, slots: threading.Semaphore) -> None:
        """Takes a slot before it asks for work, so that no lease waits for one."""
        while slots.acquire():
            lease, asked = None, time.monotonic()
            try:
                lease = self._persist(
                    self._polling_client.acquire_lease,
                    handler=handler.name,
                    handler_version=handler.registration["version"],
                    worker=self._name,
                    wait_seconds=30,
                    journal=True,
                )
            except APIError as error:
                if error.status == 400 and "journal" in str(error.problem):
                    log.warning("the server is older than this worker, which keeps trying until it is upgraded: %s", error)
                elif error.status in (400, 401, 403):
                    raise
                else:
                    log.warning("asking for runs of %s failed: %s", handler.name, error)
                self._draining.wait(5)
            finally:
                if lease:
                    self._go(self._work, handler, lease, asked, slots)
                else:
                    slots.release()

    def _work(self, handler: Handler, granted: models.Lease, asked: float, slots: threading.Semaphore) -> None:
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
                spawn(self._outwait, run_id, work.stuck_threads, slots)
            else:
                slots.release()

    def _outwait(self, run_id: str, threads: list[threading.Thread], slots: threading.Semaphore) -> None:
        """A thread cannot be stopped. Past the limit it keeps its slot, so that such threads cannot pile up."""
        held = slots
        if self._stuck_runs.acquire(blocking=False):
            slots.release()
            held = self._stuck_runs
        slot = "keeps its slot until it ends" if held is slots else "has given up its slot"
        log.warning("a thread of run %s is still running after its lease, and %s", run_id, slot)
        for thread in threads:
            thread.join()
        held.release()
