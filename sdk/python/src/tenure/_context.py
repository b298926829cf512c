"""What a handler can do with its run."""

from __future__ import annotations

import asyncio
import copy
import functools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from typing import Any, NoReturn, ParamSpec, TypeVar, overload

from . import _json, _output, _waits, models
from ._cancellation import Cancellation
from ._errors import Interrupted
from ._pass import Pass, Undo
from ._retry import Duration, Retry, StepOptions, seconds_of
from ._tasks import Tasks
from ._threads import Threads
from ._upload import Content
from ._waits import Answer, Form, Question, in_time

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound="_Run")


class _Run:
    """The part of a context that never waits."""

    def __init__(self, current: Pass, options: StepOptions) -> None:
        self._pass, self._options = current, options
        granted = current.lease.granted
        self.run_id = granted["run_id"]
        """The same for every attempt."""
        self.origin_id = granted.get("origin_id", self.run_id)
        """The first run's id in every retry of a run, and otherwise run_id."""
        self.namespace = granted["namespace"]
        self.traceparent = granted["traceparent"]
        """The W3C trace context of the run, or empty."""
        self.cancellation: Cancellation = current.lease.cancellation
        """Cancelled when the run is cancelled or times out, or when this worker has lost it."""

    @property
    def attempt(self) -> int:
        """Counts from 1, and again after each wait."""
        return self._pass.attempt

    def progress(self, fraction: float, message: str = "") -> None:
        """Report how far the run has come, from 0 to 1. Of reports in quick succession the last is kept."""
        self._pass.lease.report({"fraction": min(fraction, 1) if fraction > 0 else 0, "message": str(message)[:1024]})

    def write(self, chunk: object, stream: str = "text") -> None:
        """Add any JSON to a stream of the run. It does not block, and a replay writes nothing twice.

        Readers drop what a step wrote if that step is tried again.
        """
        _output.write(self._pass, chunk, stream)

    def usage(self, /, **amounts: float | Decimal) -> None:
        """Add amounts, such as input_tokens or usd, to the run's usage. Every try of a step counts, and no replay does."""
        _output.usage(self._pass, amounts)

    def answered_by(self, key: str) -> str | None:
        """The subject who answered or declined a question. None until the handler has its outcome, or if it timed out."""
        return self._pass.answered_by.get(key)

    def continue_as(self, input: object = None) -> NoReturn:
        """End the run, and start a successor with this input, an empty journal, the run's key and its unread events.

        It raises Interrupted, and catching that changes nothing.
        """
        try:
            run_input = _json.copied(input)
        except (TypeError, ValueError, RecursionError) as error:
            self._pass.abort("invalid_continuation", f"the successor's input cannot be JSON: {error}")
        self._pass.continue_as(run_input)

    def with_options(self: R, *, retry: Retry | None = None, timeout: Duration | None = None) -> R:
        """A context whose steps and undo steps are tried like that. What is not given stays as it is.

        Args:
            retry: How often a step is tried before the handler gets its failure. Once by default.
            timeout: For each try, which then fails with StepTimeout. A plain function is run in a
                thread of its own for this, and goes on there after its timeout.
        """
        if retry is not None and not isinstance(retry, Retry):
            raise TypeError(f"retry is {retry!r}, and must be a Retry, such as Retry(attempts=3)")
        if timeout is not None and not seconds_of(timeout) > 0:
            raise ValueError(f"timeout is {timeout!r}, and must be more than 0")
        other = copy.copy(self)
        other._options = StepOptions(
            retry or self._options.retry, self._options.timeout if timeout is None else seconds_of(timeout)
        )
        return other

    def undo(self, step_key: str, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Say how to undo a step, before or after it. This is a plain call in an async handler too.

        If the run is cancelled, times out or fails for good, the functions of the steps that have
        finished are run as steps, last first. Each gets 3 tries unless this context has a retry.
        """
        undo = Undo(functools.partial(function, *args, **kwargs), self._options)
        with self._pass.lock:
            self._pass.declare_undo(step_key, undo)

    def _checked(self, make: Callable[P, list[models.Wait]], /, *args: P.args, **kwargs: P.kwargs) -> list[models.Wait]:
        try:
            return make(*args, **kwargs)
        except (TypeError, ValueError, RecursionError) as error:
            self._pass.abort("invalid_wait", f"a wait is not valid: {error}")

    def _event(self, key: str, timeout: Duration | datetime | None, **what: object) -> list[list[models.Wait]]:
        return [self._checked(_waits.wait, key, timeout, **what)]

    def _any_event(self, key: str, names: Iterable[str], timeout: Duration | None) -> list[list[models.Wait]]:
        return self._event(key, timeout, events=[names] if isinstance(names, str) else list(names))

    def _questions(self, questions: Sequence[Question]) -> list[list[models.Wait]]:
        return [self._checked(_waits.question, question) for question in questions]

    def _child_results(self, key: str, outcome: dict[str, Any], return_exceptions: bool) -> list[Any]:
        count, parts = in_time(key, outcome).get("count", 0), self._pass.journal.parts.get(key, {})
        return _waits.child_results([parts[place].value() for place in range(count)], return_exceptions)

    def _save_artifact(self, name: str, content: Content) -> models.Artifact:
        # The functions of undo steps hold the context of the pass that declared them.
        if self._pass.interrupted and not self._pass.replay_only:
            raise Interrupted
        return self._pass.lease.save_artifact(name, content)


class Context(_Run):
    """A handler's view of its run.

    After a crash, a retry or a wait the handler is called again from the top, and each step
    and wait that is over gives what was stored under its key. A key may be used once in a
    handler, so number the keys of a loop. A run that waits holds no worker. Threads may share
    a context, and a wait stops only its own thread.
    """

    def __init__(self, current: Pass, threads: Threads, options: StepOptions) -> None:
        super().__init__(current, options)
        self._threads = threads

    def step(self, key: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function and store its result, unless the key has one already.

        The result is JSON, or what a handler may take, such as a dataclass. An exception that the
        handler goes past is stored too. A step in flight at a crash may run again, so give the
        service that it calls origin_id + key as an idempotency key.
        """
        value: T = self._threads.step(key, self._options, functools.partial(function, *args, **kwargs))
        return value

    def save_artifact(self, name: str, content: Content) -> models.Artifact:
        """Stream bytes, a Path or a File to the run, in place of any artifact of that name.

        It is not a step: call it inside one, so that a later attempt does not send the file again.
        """
        return self._save_artifact(name, content)

    def sleep(self, key: str, duration: Duration | datetime) -> None:
        """Let the time pass, or wait until then."""
        self._threads.waits(self._event(key, duration))

    def throttle(self, key: str, name: str, *, limit: float, per: Duration, cost: float = 1) -> None:
        """Reserve the next time at which a rate allows the cost to be spent, and sleep until then.

        The rate allows limit in each period of per, and the runs of a namespace share it by its name.
        """
        self._threads.waits([self._checked(_waits.throttle, key, name, limit, per, cost)])

    def wait_for_event(self, key: str, name: str | None = None, *, timeout: Duration | None = None) -> Any:
        """Give the payload of the oldest event of that name, the key by default. Raises WaitTimeout."""
        return in_time(key, *self._threads.waits(self._event(key, timeout, event=name or key))).get("payload")

    def wait_for_any(self, key: str, names: Iterable[str], *, timeout: Duration | None = None) -> tuple[str, Any]:
        """Take the oldest event that has one of the names, and give its name and payload. Raises WaitTimeout."""
        outcome = in_time(key, *self._threads.waits(self._any_event(key, names, timeout)))
        return outcome["name"], outcome.get("payload")

    def take_events(self, key: str, name: str | None = None) -> list[Any]:
        """Give the payloads of the events of that name that have come, oldest first. It waits for none."""
        return list(self._threads.waits(self._event(key, None, event=name or key, take_all=True))[0].get("payloads", ()))

    def ask(
        self,
        key: str,
        message: str,
        form: Form,
        *,
        timeout: Duration | None = None,
        others_only: bool = False,
        assignee: str | None = None,
    ) -> dict[str, Any] | None:
        """Put a question to a person and give the answer, or None if they decline. Raises WaitTimeout.

        With others_only, the subject who started the root run cannot answer. An assignee is a label to list questions by.
        """
        outcomes = self._threads.waits(self._questions([Question(key, message, form, timeout, others_only, assignee)]))
        return _waits.answer(in_time(key, *outcomes)).payload

    def ask_all(self, *questions: Question) -> list[Answer]:
        """Put the questions at once, and return when each is answered, declined or timed out."""
        return [_waits.answer(outcome) for outcome in self._threads.waits(self._questions(questions))]

    def child(
        self, key: str, handler: str, input: object = None, *, version: int | None = None, timeout: Duration | None = None
    ) -> Any:
        """Start a run of another handler, once, and give its result. Raises RunFailed or WaitTimeout.

        The worker's key needs run_start on that handler. The child is cancelled if this run
        ends first, or at the timeout.
        """
        outcomes = self._threads.waits([self._checked(_waits.child, key, handler, input, version, timeout)])
        return _waits.child_results([in_time(key, *outcomes)])[0]

    def children(
        self,
        key: str,
        handler: str,
        inputs: Iterable[object],
        *,
        concurrency: int | None = None,
        version: int | None = None,
        timeout: Duration | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Run a child for each of up to 10,000 inputs, 100 at once by default, and give their results in order.

        It waits for all of them, and then raises RunFailed for the first that did not succeed. With
        return_exceptions, that error takes the child's place in the list. The timeout is for all together.
        """
        wait = self._checked(_waits.children, key, handler, list(inputs), concurrency, version, timeout)
        return self._child_results(key, self._threads.waits([wait])[0], return_exceptions)


class AsyncContext(_Run):
    """The Context of an `async def` handler, whose task is cancelled when its run is.

    Steps that are gathered run together, and so do waits. Cancelling a task closes its step or wait.
    """

    def __init__(self, current: Pass, tasks: Tasks, options: StepOptions) -> None:
        super().__init__(current, options)
        self._tasks = tasks

    @overload
    async def step(self, key: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def step(self, key: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def step(self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Context.step, which awaits the function's result if that is awaitable."""
        return await self._tasks.step(key, self._options, functools.partial(function, *args, **kwargs))

    async def save_artifact(self, name: str, content: Content) -> models.Artifact:
        """As Context.save_artifact. The content is read in a thread."""
        # The loop's own executor is small, and the handlers may fill it.
        thread = ThreadPoolExecutor(1, "tenure")
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, self._save_artifact, name, content)
        finally:
            thread.shutdown(wait=False)

    async def sleep(self, key: str, duration: Duration | datetime) -> None:
        """As Context.sleep."""
        await self._tasks.waits(self._event(key, duration))

    async def throttle(self, key: str, name: str, *, limit: float, per: Duration, cost: float = 1) -> None:
        """As Context.throttle."""
        await self._tasks.waits([self._checked(_waits.throttle, key, name, limit, per, cost)])

    async def wait_for_event(self, key: str, name: str | None = None, *, timeout: Duration | None = None) -> Any:
        """As Context.wait_for_event."""
        return in_time(key, *await self._tasks.waits(self._event(key, timeout, event=name or key))).get("payload")

    async def wait_for_any(self, key: str, names: Iterable[str], *, timeout: Duration | None = None) -> tuple[str, Any]:
        """As Context.wait_for_any."""
        outcome = in_time(key, *await self._tasks.waits(self._any_event(key, names, timeout)))
        return outcome["name"], outcome.get("payload")

    async def take_events(self, key: str, name: str | None = None) -> list[Any]:
        """As Context.take_events."""
        outcomes = await self._tasks.waits(self._event(key, None, event=name or key, take_all=True))
        return list(outcomes[0].get("payloads", ()))

    async def ask(
        self,
        key: str,
        message: str,
        form: Form,
        *,
        timeout: Duration | None = None,
        others_only: bool = False,
        assignee: str | None = None,
    ) -> dict[str, Any] | None:
        """As Context.ask."""
        outcomes = await self._tasks.waits(self._questions([Question(key, message, form, timeout, others_only, assignee)]))
        return _waits.answer(in_time(key, *outcomes)).payload

    async def ask_all(self, *questions: Question) -> list[Answer]:
        """As Context.ask_all."""
        return [_waits.answer(outcome) for outcome in await self._tasks.waits(self._questions(questions))]

    async def child(
        self, key: str, handler: str, input: object = None, *, version: int | None = None, timeout: Duration | None = None
    ) -> Any:
        """As Context.child."""
        outcomes = await self._tasks.waits([self._checked(_waits.child, key, handler, input, version, timeout)])
        return _waits.child_results([in_time(key, *outcomes)])[0]

    async def children(
        self,
        key: str,
        handler: str,
        inputs: Iterable[object],
        *,
        concurrency: int | None = None,
        version: int | None = None,
        timeout: Duration | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """As Context.children."""
        wait = self._checked(_waits.children, key, handler, list(inputs), concurrency, version, timeout)
        return self._child_results(key, (await self._tasks.waits([wait]))[0], return_exceptions)
