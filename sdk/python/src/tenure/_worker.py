"""Serving handlers."""

from __future__ import annotations

import asyncio
import logging
import os
import queue
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar, overload

from ._client import Client
from ._dispatch import Limit, Trigger, as_json
from ._errors import log
from ._handler import Handler, description_of, name_of
from ._hints import Schema
from ._loop import own_loop, tracking_tasks
from ._retry import Retry
from ._serving import Serving
from ._settings import Credential

F = TypeVar("F", bound=Callable[..., Any])


class Worker:
    """Works on the runs of its handlers. It needs only the server's URL and a key with run_work.

    Args:
        url, api_key, namespace: As for Client.
        client: To call the server with, in place of those three.
        name: Shown in the runs' histories. The host's name and the process id by default.
        concurrency: How many runs of each handler are worked on at once.
        drain_timeout: The seconds that steps in flight get to finish when the worker stops.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: Credential | None = None,
        *,
        namespace: str | None = None,
        client: Client | None = None,
        name: str | None = None,
        concurrency: int = 8,
        drain_timeout: float = 20,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}, and must be at least 1")
        # Put off, so that a module of handlers can be imported where there is no server.
        self._connect: Callable[[], Client] = lambda: client or Client(url, api_key, namespace=namespace)
        self._name, self._concurrency, self._drain_timeout = name, concurrency, drain_timeout
        self._handlers: dict[tuple[str, int], Handler] = {}
        # Of the ways to wake a thread, only this one is safe in a signal handler.
        self._stops: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    @overload
    def handler(self, function: F) -> F: ...
    @overload
    def handler(
        self,
        *,
        name: str | None = None,
        version: int = 1,
        description: str | None = None,
        mcp: bool = False,
        max_attempts: int | None = None,
        initial_backoff: float | None = None,
        max_backoff: float | None = None,
        step_retry: Retry | None = None,
        lease_seconds: float | None = None,
        limits: Sequence[Limit] = (),
        on: Sequence[Trigger] = (),
        cron: str | None = None,
        timezone: str | None = None,
        input_schema: Schema | None = None,
        output_schema: Schema | None = None,
    ) -> Callable[[F], F]: ...
    def handler(
        self,
        function: F | None = None,
        *,
        name: str | None = None,
        version: int = 1,
        description: str | None = None,
        mcp: bool = False,
        max_attempts: int | None = None,
        initial_backoff: float | None = None,
        max_backoff: float | None = None,
        step_retry: Retry | None = None,
        lease_seconds: float | None = None,
        limits: Sequence[Limit] = (),
        on: Sequence[Trigger] = (),
        cron: str | None = None,
        timezone: str | None = None,
        input_schema: Schema | None = None,
        output_schema: Schema | None = None,
    ) -> F | Callable[[F], F]:
        """Serve a callable that takes a Context, or an AsyncContext, and the fields of a run's input.

        Args:
            name: The function's by default.
            version: Raise it when a schema changes, or the order or meaning of steps does.
            description: The docstring by default. Models read it if mcp is set.
            mcp: Offer the handler as an MCP task tool.
            max_attempts: Between two waits. 3 by default.
            initial_backoff, max_backoff: The pause after a failure doubles from 1 to 60 seconds by default.
            step_retry: For every step, unless ctx.with_options gives another. A step is tried once by default.
            lease_seconds: How long the worker may be silent before a run goes to another. 30 by default.
            limits: A run is held back until each has room for it.
            on: What starts a run. The worker's key needs run_start on this handler, and run_read on what it watches.
            cron: Starts a run at those times, such as "0 2 * * *". The worker's key needs run_start on this handler.
            timezone: That of cron, such as "Europe/Paris". UTC by default.
            input_schema, output_schema: In place of those that the type hints give.
        """

        def add(function: F) -> F:
            key = (name or name_of(function), version)
            if key in self._handlers:
                raise ValueError(f"the worker already has version {version} of handler {key[0]!r}")
            registration = {
                "version": version,
                "description": description_of(function) if description is None else description,
                "mcp": mcp,
                "retry": {"max_attempts": max_attempts, "initial_seconds": initial_backoff, "max_seconds": max_backoff},
                "lease_seconds": lease_seconds,
                "limits": as_json("limits", Limit, limits),
                "on": as_json("on", Trigger, on),
                "cron": cron,
                "timezone": timezone,
                "input_schema": input_schema,
                "output_schema": output_schema,
            }
            self._handlers[key] = Handler(function, key[0], registration, step_retry)
            self._handlers[key].mark_function()
            return function

        if function is not None and not callable(function):
            raise TypeError(f"give the handler's name as name={function!r}")
        return add if function is None else add(function)

    def run(self) -> None:
        """Register the handlers and work until stop is called or, in the main thread, SIGINT or SIGTERM comes.

        Each run in hand then finishes its step and is given back, which uses no attempt. This
        waits for a server that is down, and raises APIError if it refuses a handler or the key.
        """
        with own_loop() as loop, self._stopping_on_signals():
            self._serve(loop)

    async def run_async(self) -> None:
        """Like run, with async handlers on the caller's loop. Cancelling it stops the worker too."""
        loop = asyncio.get_running_loop()
        with self._stopping_on_signals(), tracking_tasks(loop), ThreadPoolExecutor(1) as thread:
            serving = loop.run_in_executor(thread, self._serve, loop)
            try:
                await asyncio.shield(serving)
            except asyncio.CancelledError:
                self.stop()
                await serving
                raise

    def stop(self) -> None:
        """Make run drain and return. Any thread may call this."""
        self._stops.put(None)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._handlers:
            raise ValueError("the worker has no handlers")
        if not log.hasHandlers():
            log.addHandler(logging.StreamHandler())
            log.setLevel(log.level or logging.INFO)
        name = self._name or f"{socket.gethostname()}:{os.getpid()}"
        serving = Serving(self._connect(), name, self._concurrency, loop, self._stops.put)
        try:
            serving.start(self._handlers)
            refusal = self._stops.get()
        finally:
            serving.drain(self._drain_timeout)
            self._stops = queue.SimpleQueue()
        if refusal:
            raise refusal

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def programs_own(number: int) -> Callable[..., object] | None:
            handler = before[number]
            return handler if callable(handler) and handler is not signal.default_int_handler else None

        def stop(received: int, frame: FrameType | None) -> None:
            for number in before:
                signal.signal(number, programs_own(number) or signal.SIG_DFL)  # A second signal ends the process.
            self.stop()
            # A web server that the worker runs inside must hear of it too.
            if handler := programs_own(received):
                handler(received, frame)

        in_main = threading.current_thread() is threading.main_thread()
        before: dict[int, Any] = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
        for number in before:
            signal.signal(number, stop)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
