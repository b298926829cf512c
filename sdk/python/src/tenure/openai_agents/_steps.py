"""Steps and questions as the framework's tasks await them, in a sync handler too."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from agents import AgentsException

from .._context import AsyncContext, Context
from .._errors import Interrupted
from .._lease import spawn
from .._retry import Retry, StepOptions
from .._waits import Answer, Question

T = TypeVar("T")


class Steps:
    def __init__(self, ctx: Context | AsyncContext) -> None:
        self.ctx, self.current = ctx, ctx._pass

    async def run(self, key: str, function: Callable[[], Coroutine[Any, Any, Any]], retry: Retry | None = None) -> Any:
        ctx, options = self.ctx, StepOptions(retry, exact=True)
        if isinstance(ctx, AsyncContext):
            return await ctx._tasks.step(key, options, function)

        def call() -> Any:
            # Each pass of a sync handler has a new loop, and a client's connections cannot move from one to the next.
            running = asyncio.run_coroutine_threadsafe(function(), ctx._threads.loop)
            forget = ctx.cancellation.on_cancel(running.cancel)
            try:
                return running.result()
            finally:
                forget()

        return await _in_thread(lambda: ctx._threads.step(key, options, call))

    async def run_once(self, key: str, function: Callable[[], Coroutine[Any, Any, Any]], retry: Retry | None) -> Any:
        """For work with effects, which the run's next attempt must not repeat.

        Its failure is final. It goes on if its caller is cancelled, as the framework does when another tool raises.
        """

        async def run() -> Any:
            try:
                return await self.run(key, function, retry)
            except Exception:
                self.current.settle()
                raise

        if isinstance(self.ctx, Context):  # The step has a thread, which nothing cancels.
            return await run()
        task = asyncio.ensure_future(run())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        await asyncio.wait([task])
        return task.result()

    async def ask(self, question: Question) -> Answer:
        ctx = self.ctx
        if isinstance(ctx, AsyncContext):
            return (await ctx.ask_all(question))[0]
        return (await _in_thread(lambda: ctx.ask_all(question)))[0]

    @contextlib.contextmanager
    def unwinding(self, streamed: bool) -> Iterator[None]:
        """Has an interruption leave the block as what the framework lets through to the handler."""
        try:
            yield
            # A sub-agent's interruption may have been turned into a message for the model.
            if self.current.interrupted:
                raise Interrupted
        except Interrupted as error:
            raise (_InterruptedStream if streamed else Interrupted)(*error.args) from None


class _InterruptedStream(Interrupted, AgentsException):
    """stream_events raises only an Exception, and on anything else ends as if the agent had finished."""


async def _in_thread(function: Callable[[], T]) -> T:
    """Not in the loop's executor, whose few threads would all be taken by open questions."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def call() -> None:
        try:
            done.set_result(function())
        except BaseException as error:
            done.set_exception(error)

    spawn(contextvars.copy_context().run, call)
    return await asyncio.wrap_future(done)
