"""The event loop of async handlers: whose each task is, and that none of them can stop the loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine, Generator, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ._errors import log
from ._lease import spawn

if TYPE_CHECKING:
    from ._tasks import Tasks

current_scheduler: ContextVar[Tasks | None] = ContextVar("tenure_scheduler", default=None)

_JOINS = {"_wait", "_wait_for_one", "_cancel_and_wait", "__aexit__"}


class _Guarded(Coroutine[Any, Any, Any]):
    """asyncio lets SystemExit and KeyboardInterrupt out of a task and through the loop, which would stop every run.

    This is no `async def` around the coroutine, which would leave it unawaited if the task were cancelled before its start.
    """

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        try:
            return self._coroutine.send(value)
        except (SystemExit, KeyboardInterrupt) as error:
            raise RuntimeError(f"a task of the handler raised {error!r}") from error

    def throw(self, *thrown: Any) -> Any:
        try:
            return self._coroutine.throw(*thrown)
        except (SystemExit, KeyboardInterrupt) as error:
            raise RuntimeError(f"a task of the handler raised {error!r}") from error

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        steps: Generator[Any, None, Any] = self._coroutine.__await__()
        return steps

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)


class _TaskFactory:
    """Leaves the tasks of the rest of the program as they are."""

    def __init__(self, previous: Any) -> None:
        self.previous, self.is_plain, self.users = previous, previous is None, 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        scheduler = current_scheduler.get()
        if scheduler is not None and asyncio.iscoroutine(coroutine):
            coroutine = _Guarded(coroutine)
        task = self.previous(loop, coroutine, **options) if self.previous else asyncio.Task(coroutine, loop=loop, **options)
        if scheduler is not None:
            scheduler.adopt(task)
        return task


@contextlib.contextmanager
def tracking_tasks(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    factory: Any = loop.get_task_factory()
    if not isinstance(factory, _TaskFactory):
        factory = _TaskFactory(factory)
        loop.set_task_factory(factory)
    factory.users += 1
    try:
        yield
    finally:
        factory.users -= 1
        if not factory.users and loop.get_task_factory() == factory:
            loop.set_task_factory(factory.previous)


@contextlib.contextmanager
def own_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """Runs a loop in a thread for the length of the block."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        with contextlib.closing(loop), tracking_tasks(loop):
            while True:
                try:
                    return loop.run_forever()
                except (SystemExit, KeyboardInterrupt):
                    log.exception("a callback of an async handler tried to stop the worker")

    spawn(run)
    try:
        yield loop
    finally:
        # One turn later, so that tasks which have just been interrupted can end.
        loop.call_soon_threadsafe(loop.call_soon, loop.stop)


def is_joining(task: asyncio.Task[Any]) -> bool:
    """Whether a task waits for other tasks: in gather, wait, as_completed or a TaskGroup, or on one of them."""
    waiter = getattr(task, "_fut_waiter", None)
    if all(isinstance(awaited, asyncio.Task) for awaited in getattr(waiter, "_children", [waiter])):
        return True
    coroutine: Any = task.get_coro()
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        if frame.f_globals.get("__name__") in ("asyncio.tasks", "asyncio.taskgroups") and frame.f_code.co_name in _JOINS:
            return True
        coroutine = coroutine.cr_await
    return False
