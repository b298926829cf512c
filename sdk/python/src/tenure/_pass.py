"""One call of a handler, from the top, under one lease.

Whatever the handler does with what is raised at it, a wait is not lost, a
finished step is not run again, and the lease ends with exactly one outcome.
"""

from __future__ import annotations

import json
import logging
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from . import _json, models
from ._cancellation import Cancellation
from ._client import Client
from ._errors import APIError, Interrupted, PermanentError, TenureError
from ._request import backoff, passing
from ._upload import Content

T = TypeVar("T")

log = logging.getLogger("tenure")

MISSING: Any = object()
"""The checkpoint of a key that has none. None is a value like any other."""

# Bounds how long a handler that takes no steps goes without hearing of a cancel.
_SLOWEST_BEAT = 3.0
# Lets quick reports, and those of replayed steps, share one write.
_PROGRESS_DELAY = 0.1
# The server is silent while it makes a large file durable.
_ARTIFACT_SILENCE = 300.0


@dataclass(frozen=True)
class _Halt:
    """Why a pass must end. With neither field set, it waits or gives the run back."""

    failure: PermanentError | None = None
    lost: TenureError | None = None


class Pass:
    def __init__(self, client: Client, lease: models.Lease, draining: Cancellation, asked: float) -> None:
        self.lease = lease
        self.cancellation = Cancellation()
        self._token = lease["lease_token"]
        self._patience = max(lease["lease_seconds"], 10)
        self._client = client.with_options(timeout=self._patience)
        self._draining = draining
        # When the call was sent that granted or last renewed the lease.
        self._renewed = asked

        self._changed = threading.Condition()
        self._used: set[str] = set()
        self._waits: list[models.Wait] = []
        self._halted: _Halt | None = None
        self._steps_in_flight = 0
        self._progress: models.Progress | None = None
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._abandoned = False

    def checkpoint(self, key: str) -> Any:
        """Takes a key for this pass and gives its checkpoint, or MISSING."""
        with self._changed:
            if self._halted:
                raise Interrupted
            if not (isinstance(key, str) and 0 < len(key.encode(errors="replace")) <= 512):
                self.abort("invalid_key", f"a key must be a text of 1 to 512 bytes, and one is {key!r:.80}")
            if key in self._used:
                self.abort("duplicate_key", f"key {key!r} is used twice in one pass: each step and wait needs its own")
            self._used.add(key)
        if self.is_large(key):
            return self.write("invalid_checkpoint", f"reading checkpoint {key!r}", self._client.read_checkpoint, key=key)["value"]
        return self.lease["checkpoints"].get(key, MISSING)

    def is_large(self, key: str) -> bool:
        return key in self.lease["large_checkpoints"]

    def in_doubt(self) -> bool:
        return not self.cancellation.cancelled and time.monotonic() - self._renewed >= self.lease["lease_seconds"]

    def confirm(self) -> None:
        """Renews a lease that may have run out, so that a worker that was paused begins no step that another has finished."""
        while self.in_doubt():
            self._beat(None)

    @contextmanager
    def step(self) -> Iterator[None]:
        """Surrounds a step's work and its saving. The lease does not end meanwhile."""
        with self._changed:
            if self._halted or self._draining.cancelled or self.cancellation.cancelled:
                self.interrupt()
            self._steps_in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._steps_in_flight -= 1
                if self._outcome:
                    self._changed.notify()

    def save(self, key: str, result: object) -> Any:
        """Gives what a later pass will get, so that what JSON changes is noticed at once."""
        what = f"the result of step {key!r}"
        value = self.as_json("invalid_checkpoint", what, result)
        self._hear(self.write("invalid_checkpoint", what, self._client.save_checkpoint, key=key, value=value))
        return value

    def save_artifact(self, name: str, content: Content) -> models.Artifact:
        """A refusal is the handler's to deal with, unless it is of the lease."""
        if self._halted:
            raise Interrupted
        patient = self._client.with_options(timeout=_ARTIFACT_SILENCE, max_retries=4, cancellation=self.cancellation)
        try:
            return patient.save_artifact(content, lease_token=self._token, name=name)
        except APIError as error:
            if error.code != "lease_lost":
                raise
            self._lose(error)
            raise Interrupted from None

    def as_json(self, code: str, what: str, value: object) -> Any:
        try:
            return json.loads(_json.encode(value))
        except (TypeError, ValueError, RecursionError) as error:
            self.abort(code, f"{what} cannot be JSON: {error}")

    def outcomes(self, waits: Sequence[models.Wait]) -> list[Any] | None:
        """The waits' outcomes if all are over. Otherwise the run will wait for the rest."""
        outcomes = [self.checkpoint(wait["key"]) for wait in waits]
        still_open = [wait for wait, outcome in zip(waits, outcomes, strict=True) if outcome is MISSING]
        with self._changed:
            self._waits += self.as_json("invalid_wait", "a wait", still_open)
        return None if still_open else outcomes

    def report(self, fraction: float, message: str) -> None:
        with self._changed:
            if self._progress is None:
                self._changed.notify()
            self._progress = {"fraction": min(fraction, 1) if fraction > 0 else 0, "message": str(message)[:1024]}

    def interrupt(self) -> NoReturn:
        self._halt(_Halt())
        raise Interrupted

    def abort(self, code: str, message: str) -> NoReturn:
        """Fails the run for a mistake in the handler that no retry would mend."""
        self._halt(_Halt(failure=PermanentError(code, message)))
        raise Interrupted(message)

    def write(self, code: str, what: str, method: Callable[..., T], **fields: Any) -> T:
        """Calls the server in mid-lease. If that fails, so does the pass."""
        try:
            return self._ask(method, **fields)
        except TenureError as error:
            if _final(error):
                self.abort(code, f"{what} was refused: {error}")
            self._lose(error)
            raise Interrupted from error

    def returned(self, result: object, error: BaseException | None) -> None:
        with self._changed:
            self._outcome = (result, error)
            self._changed.notify()

    def abandon(self) -> None:
        """Ends the lease now, whether or not the handler has returned."""
        self._halt(_Halt())
        with self._changed:
            self._abandoned = True
            self._changed.notify()
        self.cancellation.cancel()

    def supervise(self) -> None:
        """Renews the lease until the handler has returned, and then ends it."""
        interval = min(self.lease["lease_seconds"] / 3, _SLOWEST_BEAT)
        over = False
        while not over:
            with self._changed:
                self._changed.wait_for(lambda: self._over() or self._progress, interval)
                over = self._changed.wait_for(self._over, _PROGRESS_DELAY if self._progress else 0)
                progress, self._progress = self._progress, None
            if progress or not over:
                self._beat(progress)
        try:
            self._finish()
        except TenureError as error:
            log.warning("the lease on run %s ended without its outcome: %s", self.lease["run_id"], error)

    def _over(self) -> bool:
        return self._abandoned or (self._outcome is not None and self._steps_in_flight == 0)

    def _beat(self, progress: models.Progress | None) -> None:
        if self._halted and self._halted.lost:
            return
        # One frontend that hangs must not use up the lease.
        hasty = self._client.with_options(timeout=max(self.lease["lease_seconds"] / 3, 1))
        try:
            sent = time.monotonic()
            self._hear(self._ask(hasty.heartbeat_lease, progress=progress))
            self._renewed = sent
        except TenureError as error:
            self._lose(error)

    def _hear(self, state: models.LeaseState) -> None:
        if state["cancel_requested"]:
            self.cancellation.cancel()

    def _lose(self, error: TenureError) -> None:
        self._halt(_Halt(lost=error))
        self.cancellation.cancel()

    def _halt(self, reason: _Halt) -> None:
        with self._changed:
            self._halted = self._halted or reason

    def _finish(self) -> None:
        """Why the pass was halted outranks what the handler made of that."""
        with self._changed:
            halted, self._halted = self._halted, self._halted or _Halt()
        result, error = self._outcome or (None, None)
        if halted and halted.lost:
            raise halted.lost
        if halted and halted.failure:
            self._fail(halted.failure)
        elif self._waits:
            self._end("invalid_wait", "the handler's wait", self._client.suspend_lease, waits=self._waits)
        elif halted or (error is not None and self.cancellation.cancelled):
            self._ask(self._client.release_lease)
        elif error is not None:
            self._fail(error)
        else:
            self._end("invalid_result", "the handler's result", self._client.complete_lease, result=result)

    def _end(self, code: str, what: str, method: Callable[..., object], **fields: Any) -> None:
        try:
            self._ask(method, **fields)
        except APIError as error:
            if not _final(error):
                raise
            self._fail(PermanentError(code, f"{what} was refused: {error}"))

    def _fail(self, error: BaseException) -> None:
        log.error("attempt %d of run %s failed", self.lease["attempt"], self.lease["run_id"], exc_info=error)
        if isinstance(error, PermanentError):
            code, message = str(error.code), str(error)
        else:
            code, message = "handler_error", "".join(traceback.format_exception_only(error)).strip()
        report = {"code": code[:128], "message": message[:8192]}
        self._ask(self._client.fail_lease, error=report, retryable=not isinstance(error, PermanentError))

    def _ask(self, method: Callable[..., T], **fields: Any) -> T:
        """Repeats a call for as long as the lease could still be good."""
        failures, give_up = 0, math.inf
        while True:
            try:
                return method(lease_token=self._token, **fields)
            except TenureError as error:
                failures, give_up = failures + 1, min(give_up, time.monotonic() + self._patience)
                pause = backoff(failures, error, first=0.05, longest=2)
                if not passing(error) or time.monotonic() + pause > give_up:
                    raise
                time.sleep(pause)


def _final(error: TenureError) -> bool:
    """Whether the server will never take what the handler made."""
    return isinstance(error, APIError) and not error.retryable and error.code not in ("lease_lost", "unauthenticated", "internal")
