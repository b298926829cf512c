"""A worker while it runs: its pollers, and the passes that they start."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from . import models
from ._cancellation import Cancellation
from ._client import Client
from ._context import AsyncContext, Context
from ._errors import APIError, Cancelled, TenureError
from ._handler import Handler
from ._hints import plain
from ._pass import Pass, log
from ._request import backoff, passing

T = TypeVar("T")

# With one poller, a burst of runs would be taken one round trip at a time.
_POLLERS = 4
# How long a worker that must exit goes on trying to end its leases.
_LAST_WORDS = 3.0


def spawn(function: Callable[..., object], *args: object) -> None:
    # A daemon, so that a step that never returns cannot keep the process from exiting.
    threading.Thread(target=function, args=args, name="tenure", daemon=True).start()


class Serving:
    def __init__(
        self, client: Client, name: str, concurrency: int, loop: asyncio.AbstractEventLoop, stop: Callable[[BaseException], None]
    ) -> None:
        self._name, self._concurrency, self._loop, self._stop = name, concurrency, loop, stop
        self._draining, self._abandoning, self._exiting = Cancellation(), Cancellation(), Cancellation()
        self._polling_client = client.with_options(max_retries=0, cancellation=self._draining)
        self._lease_client = client.with_options(max_retries=0, cancellation=self._exiting)
        # For the calls of async handlers. The loop's own executor is small, and the handlers may fill it.
        self._threads = ThreadPoolExecutor(64, "tenure")
        self._idle = threading.Condition()
        self._busy = 0
        self._unanswered = False

    def start(self, handlers: list[Handler]) -> None:
        self._go(self._register, handlers)

    def drain(self, timeout: float) -> None:
        for signal, seconds in (self._draining, timeout), (self._abandoning, _LAST_WORDS):
            signal.cancel()
            with self._idle:
                self._idle.wait_for(lambda: self._busy == 0, seconds)
        self._exiting.cancel()
        self._threads.shutdown(wait=False)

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
            stored = self._persist(self._polling_client.register_handler, handler=handler.name, **handler.registration)
            log.info("serving %s version %d in namespace %s", handler.name, stored["version"], stored["namespace"])
        for handler in handlers:
            slots = threading.Semaphore(self._concurrency)
            for _ in range(min(self._concurrency, _POLLERS)):
                self._go(self._poll, handler, slots)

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
                )
            except APIError as error:
                if error.status in (400, 401, 403):
                    raise
                log.warning("asking for runs of %s failed: %s", handler.name, error)
                self._draining.wait(5)
            finally:
                if lease:
                    self._go(self._work, handler, lease, asked, slots)
                else:
                    slots.release()

    def _work(self, handler: Handler, lease: models.Lease, asked: float, slots: threading.Semaphore) -> None:
        current = Pass(self._lease_client, lease, self._draining, asked)
        forget = self._abandoning.on_cancel(current.abandon)
        try:
            if handler.is_async:
                asyncio.run_coroutine_threadsafe(self._call_async(handler, current), self._loop)
            else:
                spawn(self._call, handler, current)
            current.supervise()
        finally:
            forget()
            slots.release()

    def _call(self, handler: Handler, current: Pass) -> None:
        try:
            current.returned(_result(current, handler.call(Context(current), current.lease["input"])), None)
        except BaseException as error:
            current.returned(None, error)

    async def _call_async(self, handler: Handler, current: Pass) -> None:
        task = asyncio.current_task()
        forget = current.cancellation.on_cancel(lambda: task and self._loop.call_soon_threadsafe(task.cancel))
        try:
            result = await handler.call(AsyncContext(current, self._threads), current.lease["input"])
            current.returned(_result(current, result), None)
        except BaseException as error:
            current.returned(None, error)
        finally:
            forget()


def _result(current: Pass, value: object) -> Any:
    return current.as_json("invalid_result", "the handler's result", plain(value))
