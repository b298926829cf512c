"""What the clients and the worker raise."""

from __future__ import annotations

import logging

from . import models
from ._retry import Duration, seconds_of

log = logging.getLogger("tenure")


class TenureError(Exception):
    """The base of this package's errors."""


class APIError(TenureError):
    """The server refused a request, or failed at it."""

    def __init__(self, problem: models.Problem, retry_after: float | None = None) -> None:
        super().__init__(problem, retry_after)
        self.problem = problem
        self.status = problem["status"]
        self.code = problem["code"]
        self.request_id = problem["request_id"]
        self.retryable = problem["retryable"]
        self.retry_after = retry_after
        """The seconds that the server asked to be left alone for."""

    def __str__(self) -> str:
        return f"{self.problem['detail']} ({self.status} {self.code}, request {self.request_id})"


class TransportError(TenureError):
    """No whole answer came, so the request may or may not have taken effect."""

    def __init__(self, message: str, request_id: str) -> None:
        super().__init__(message, request_id)
        self.request_id = request_id

    def __str__(self) -> str:
        return f"{self.args[0]} (request {self.request_id})"


class RequestTimeout(TransportError):
    """The server was silent for longer than the timeout."""


class Cancelled(TenureError):
    """The call's Cancellation was cancelled."""


class WaitTimeout(TenureError, TimeoutError):
    """A wait's timeout came before what it waited for."""


class RunFailed(TenureError):
    """A run that was waited for ended as failed, cancelled or timed_out."""

    def __init__(self, run_id: str, status: str, error: models.RunError | None) -> None:
        super().__init__(run_id, status, error)
        self.run_id = run_id
        self.status = status
        self.code = error.get("code") if error else None
        self.message = error.get("message") if error else None

    def __str__(self) -> str:
        return f"run {self.run_id} ended as {self.status}" + (f": {self.message}" if self.message else "")


class PermanentError(TenureError):
    """Raise this in a handler to fail its run at once, whatever attempts are left."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class RetryAfter(TenureError):
    """Raise this to have the next try, of the step or else of the run, come no sooner than that."""

    def __init__(self, delay: Duration, message: str = "") -> None:
        super().__init__(delay, message)
        seconds = seconds_of(delay)
        self.seconds = seconds if seconds > 0 else 0.0
        self.message = message

    def __str__(self) -> str:
        return self.message or f"try again in {self.seconds:g} s"


class StepFailed(TenureError):
    """Stands in for a stored failure whose class this process does not have."""

    def __init__(self, step: str, type: str, message: str) -> None:
        super().__init__(step, type, message)
        self.step = step
        self.type = type
        """The name of the class that was raised."""
        self.message = message

    def __str__(self) -> str:
        return self.message


class StepTimeout(TenureError, TimeoutError):
    """A try of a step took longer than its timeout."""


class Interrupted(BaseException):
    """Unwinds a handler whose run waits, was cancelled, or is moving to another worker.

    It is no Exception, so `except Exception` lets it by. A handler that catches it
    anyway changes nothing: no later step runs, and what it returns is ignored.
    """
