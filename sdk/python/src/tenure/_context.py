"""What a handler can do with its run."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, ParamSpec, TypeVar, cast, overload

from . import _json, models
from ._cancellation import Cancellation
from ._errors import RunFailed, WaitTimeout
from ._hints import Hints, Schema, plain
from ._pass import MISSING, Pass
from ._upload import Content

P = ParamSpec("P")
T = TypeVar("T")

Duration = float | timedelta
"""Seconds, if it is a number."""

Form = Mapping[str, Any]
"""Field names and their types, such as {"approved": bool, "note": str | None}, or else a JSON Schema."""


@dataclass(frozen=True)
class Question:
    """One of several that ask_all puts at once. Its fields are the arguments of ask."""

    key: str
    message: str
    form: Form
    timeout: Duration | None = None


@dataclass(frozen=True)
class Answer:
    """What came of a question. The payload is None if it was declined or timed out."""

    payload: dict[str, Any] | None
    declined: bool
    timed_out: bool


class _Run:
    """The part of a context that never waits."""

    def __init__(self, current: Pass) -> None:
        self._pass = current
        self.run_id = current.lease["run_id"]
        """The same for every attempt."""
        self.namespace = current.lease["namespace"]
        self.attempt = current.lease["attempt"]
        """Counts from 1, and again after each wait."""
        self.traceparent = current.lease["traceparent"]
        """The W3C trace context of the run, or empty."""
        self.cancellation: Cancellation = current.cancellation
        """Cancelled when the run is cancelled or times out, or when this worker has lost it."""

    def progress(self, fraction: float, message: str = "") -> None:
        """Report how far the run has come, from 0 to 1. Of reports in quick succession the last is kept."""
        self._pass.report(fraction, message)

    def _questions(self, questions: Sequence[Question]) -> list[models.Wait]:
        waits = []
        for q in questions:
            try:
                schema = _form_schema(q.form)
            except TypeError as error:
                self._pass.abort("invalid_wait", f"the form of question {q.key!r}: {error}")
            waits.append(_wait(q.key, q.timeout, question={"message": q.message, "schema": schema}))
        return waits


class Context(_Run):
    """A handler's view of its run.

    After a crash, a retry or a wait the handler is called again from the top, and each step
    and wait that is over gives what was stored under its key. A key may be used once in a
    handler, so number the keys of a loop. A run that waits holds no worker.
    """

    def step(self, key: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function and store its result, which must be JSON, unless the key has one already.

        An exception is not stored. The one step in flight at a crash may run again, so give
        the service that it calls run_id + key as an idempotency key.
        """
        value: T = self._pass.checkpoint(key)
        if value is MISSING:
            self._pass.confirm()
            with self._pass.step():
                value = self._pass.save(key, function(*args, **kwargs))
        return value

    def save_artifact(self, name: str, content: Content) -> models.Artifact:
        """Stream bytes, a Path or a File to the run, in place of any artifact of that name.

        It is not a step: call it inside one, so that a later attempt does not send the file again.
        """
        return self._pass.save_artifact(name, content)

    def sleep(self, key: str, duration: Duration | datetime) -> None:
        """Let the time pass, or wait until then."""
        self._outcomes([_wait(key, duration)])

    def wait_for_event(self, key: str, name: str | None = None, *, timeout: Duration | None = None) -> Any:
        """Give the payload of the oldest event of that name, the key by default. Raises WaitTimeout."""
        return _payload(key, *self._outcomes([_wait(key, timeout, event=name or key)]))

    def ask(self, key: str, message: str, form: Form, *, timeout: Duration | None = None) -> dict[str, Any] | None:
        """Put a question to a person and give the answer, or None if they decline. Raises WaitTimeout."""
        answer: dict[str, Any] | None = _payload(key, *self._outcomes(self._questions([Question(key, message, form, timeout)])))
        return answer

    def ask_all(self, *questions: Question) -> list[Answer]:
        """Put the questions at once, and return when each is answered, declined or timed out."""
        return [_answer(outcome) for outcome in self._outcomes(self._questions(questions))]

    def child(
        self, key: str, handler: str, input: object = None, *, version: int | None = None, timeout: Duration | None = None
    ) -> Any:
        """Start a run of another handler, once, and give its result. Raises RunFailed or WaitTimeout.

        The worker's key needs run_start on that handler. The child is cancelled if this run
        ends first, or at the timeout.
        """
        return _child_result(key, *self._outcomes([_child(key, handler, input, version, timeout)]))

    def _outcomes(self, waits: list[models.Wait]) -> list[Any]:
        outcomes = self._pass.outcomes(waits)
        return self._pass.interrupt() if outcomes is None else outcomes


class AsyncContext(_Run):
    """The Context of an `async def` handler, whose task is cancelled when its run is.

    Steps that are gathered run together, and so do waits.
    """

    def __init__(self, current: Pass, threads: Executor) -> None:
        super().__init__(current)
        self._threads = threads

    @overload
    async def step(self, key: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    async def step(self, key: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def step(self, key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Context.step, which awaits the function's result if that is awaitable."""
        value = await self._in_thread(self._pass.checkpoint, key) if self._pass.is_large(key) else self._pass.checkpoint(key)
        if value is not MISSING:
            return value
        if self._pass.in_doubt():
            await self._in_thread(self._pass.confirm)
        with self._pass.step():
            result = function(*args, **kwargs)
            return await self._in_thread(self._pass.save, key, await result if inspect.isawaitable(result) else result)

    async def save_artifact(self, name: str, content: Content) -> models.Artifact:
        """As Context.save_artifact. The content is read in a thread."""
        return await self._in_thread(self._pass.save_artifact, name, content)

    async def sleep(self, key: str, duration: Duration | datetime) -> None:
        """As Context.sleep."""
        await self._outcomes([_wait(key, duration)])

    async def wait_for_event(self, key: str, name: str | None = None, *, timeout: Duration | None = None) -> Any:
        """As Context.wait_for_event."""
        return _payload(key, *await self._outcomes([_wait(key, timeout, event=name or key)]))

    async def ask(self, key: str, message: str, form: Form, *, timeout: Duration | None = None) -> dict[str, Any] | None:
        """As Context.ask."""
        outcomes = await self._outcomes(self._questions([Question(key, message, form, timeout)]))
        answer: dict[str, Any] | None = _payload(key, *outcomes)
        return answer

    async def ask_all(self, *questions: Question) -> list[Answer]:
        """As Context.ask_all."""
        return [_answer(outcome) for outcome in await self._outcomes(self._questions(questions))]

    async def child(
        self, key: str, handler: str, input: object = None, *, version: int | None = None, timeout: Duration | None = None
    ) -> Any:
        """As Context.child."""
        return _child_result(key, *await self._outcomes([_child(key, handler, input, version, timeout)]))

    async def _outcomes(self, waits: list[models.Wait]) -> list[Any]:
        large = any(self._pass.is_large(wait["key"]) for wait in waits)
        outcomes = await self._in_thread(self._pass.outcomes, waits) if large else self._pass.outcomes(waits)
        if outcomes is None:
            # The tasks that were gathered with this one get their turn, and their waits join it.
            await asyncio.sleep(0)
            self._pass.interrupt()
        return outcomes

    async def _in_thread(self, function: Callable[..., T], *args: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *args)


def _wait(key: str, until: Duration | datetime | None, **what: Any) -> models.Wait:
    wait: Any = {"key": key, **what}
    if isinstance(until, datetime):
        wait["until"] = _json.instant(until)
    elif until is not None:
        delay = until if isinstance(until, timedelta) else timedelta(seconds=until)
        wait["until"] = _json.instant(datetime.now(timezone.utc) + delay)
    return cast("models.Wait", wait)


def _child(key: str, handler: str, run_input: object, version: int | None, timeout: Duration | None) -> models.Wait:
    return _wait(key, timeout, child={"handler": handler, "handler_version": version, "input": plain(run_input)})


def _form_schema(form: Form) -> Schema:
    if form.get("type") == "object":
        return dict(form)
    schema = Hints().record(form, required=form, closed=False).schema
    # A form has no null: a field that may be None is one that may be left out.
    for name, field in schema["properties"].items():
        options = field.get("anyOf", [])
        if len(options) == 2 and {"type": "null"} in options:
            options.remove({"type": "null"})
            field.update(field.pop("anyOf")[0])
            schema["required"].remove(name)
    return schema


def _payload(key: str, outcome: dict[str, Any]) -> Any:
    if outcome.get("timed_out"):
        raise WaitTimeout(f"the wait {key!r} timed out")
    return outcome.get("payload")


def _answer(outcome: dict[str, Any]) -> Answer:
    return Answer(outcome.get("payload"), outcome.get("declined", False), outcome.get("timed_out", False))


def _child_result(key: str, outcome: dict[str, Any]) -> Any:
    if "run_id" not in outcome:
        return _payload(key, outcome)
    if outcome["status"] != "succeeded":
        raise RunFailed(outcome["run_id"], outcome["status"], outcome["error"])
    return outcome["result"]
