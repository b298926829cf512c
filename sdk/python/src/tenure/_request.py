"""A call as HTTP, and the reading of its answer. There is no I/O here, so both clients share it."""

from __future__ import annotations

import contextlib
import json
import random
import re
import secrets
import warnings
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from . import _json, models
from ._catalog import GET_READINESS, VERSION
from ._errors import APIError, RequestTimeout, TransportError
from ._operation import Operation
from ._settings import Settings
from ._upload import AsyncContent, Upload

CONNECT_TIMEOUT = 10.0
PROBLEM_BYTES = 1 << 20

# Added to the server's own bound, so that its answer comes before the client gives up.
_MARGIN = 15.0
_LONGEST_PAUSE = 60.0


class Request:
    """One call. Its request id and idempotency key are made once, and every try carries them."""

    def __init__(
        self,
        settings: Settings,
        operation: Operation,
        arguments: Mapping[str, Any],
        content: AsyncContent | None = None,
        accept: str = "application/json",
    ) -> None:
        if operation.replaced_by:
            warnings.warn(f"{operation.id} is deprecated: use {operation.replaced_by}", DeprecationWarning, stacklevel=4)
        self.operation = operation
        self._settings = settings
        self._failures = 0

        fields = {name: value for name, value in arguments.items() if value is not None or name in operation.required}
        for name in operation.times:
            if isinstance(fields.get(name), datetime):
                fields[name] = _json.instant(fields[name])
        if "namespace" in operation.query and settings.namespace:
            fields.setdefault("namespace", settings.namespace)

        self.timeout = operation.timeout + _MARGIN
        if settings.timeout is not None:
            self.timeout = settings.timeout + fields.get("wait_seconds", 0)

        self.target = operation.path
        for name in re.findall(r"\{(\w+)\}", operation.path):
            self.target = self.target.replace(f"{{{name}}}", _segment(name, fields.pop(name, "")))
        if query := {name: _query_value(fields.pop(name)) for name in operation.query if name in fields}:
            self.target += "?" + urlencode(query, doseq=True)

        self.headers = {
            "accept": accept,
            "user-agent": f"tenure-python/{VERSION}",
            "x-request-id": "req_" + secrets.token_hex(12),
        }
        if operation.effect == "keyed":
            self.headers["idempotency-key"] = secrets.token_hex(16)
        self.headers.update(settings.headers)
        for name in (*operation.headers, "idempotency_key"):
            if name in fields:
                self.headers[name.replace("_", "-")] = str(fields.pop(name))
        self.id = self.headers["x-request-id"]

        self.body = _json.encode(fields) if operation.body else None
        self.upload: Upload | None = None
        if operation.upload:
            if content is None:
                raise TypeError(f"{operation.id} needs content to upload")
            self.upload = Upload(content, operation.upload, self.body or b"")
            self.headers["content-type"] = self.upload.content_type
        elif operation.body:
            self.headers["content-type"] = "application/json"

    def wire_headers(self) -> dict[str, bytes]:
        """The headers of one try, with the credential as it stands now."""
        key = self._settings.api_key
        headers = {"authorization": "Bearer " + (key if isinstance(key, str) else key()).strip()} if key else {}
        headers.update(self.headers)
        for name, value in headers.items():
            # The HTTP library would refuse it too, but its error quotes the value.
            if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
                raise ValueError(f"the header {name} holds a line break or another control character")
        return {name: value.strip().encode() for name, value in headers.items()}

    def answered(self, status: int, headers: Mapping[str, str]) -> bool:
        """Whether a response is the operation's own, and not a refusal."""
        if self.operation is GET_READINESS and headers.get("content-type") == "application/json":
            return status in (200, 503)
        return status < 300 or status == 304

    def decode(self, status: int, body: bytes) -> Any:
        if status == 204:
            return None
        try:
            return json.loads(body)
        except ValueError:
            raise self.refusal(status, {}, b"") from None

    def refusal(self, status: int, headers: Mapping[str, str], body: bytes) -> APIError:
        """The server's problem, or one made up for the answer of a proxy or of another program."""
        problem: models.Problem = {
            "title": "Unexpected response",
            "status": status,
            "code": "unexpected_response",
            "detail": f"{self._settings.url} answered with status {status}, and not as Tenure does",
            "request_id": self.id,
            "retryable": status in (429, 502, 503, 504),
            "errors": [],
        }
        if headers.get("content-type", "").startswith("application/problem+json"):
            with contextlib.suppress(ValueError, TypeError):
                problem.update(json.loads(body))
        seconds = headers.get("retry-after", "")
        return APIError(problem, float(seconds) if seconds.isdecimal() else None)

    def broken(self, cause: BaseException | str, timed_out: bool = False) -> TransportError:
        where = f"{self.operation.id} at {self._settings.url}"
        if timed_out:
            return RequestTimeout(f"{where} timed out", self.id)
        return TransportError(f"{where} failed: {str(cause) or type(cause).__name__}", self.id)

    def pause(self, error: APIError | TransportError) -> float:
        """The seconds to wait before the next try. Raises the error if there must be none."""
        self._failures += 1
        safe = self.operation.effect != "unsafe" and (self.upload is None or self.upload.repeatable)
        seconds = backoff(self._failures, error, first=0.5, longest=8)
        if not (safe and passing(error)) or self._failures > self._settings.max_retries or seconds > _LONGEST_PAUSE:
            raise error
        return seconds

    def progressed(self) -> None:
        """A stream that delivers may break again as often as a new one."""
        self._failures = 0


def passing(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    return isinstance(error, TransportError) or (isinstance(error, APIError) and error.retryable)


def backoff(failures: int, error: BaseException, first: float, longest: float) -> float:
    asked = error.retry_after if isinstance(error, APIError) else None
    return max(asked or 0, min(first * 2.0 ** min(failures - 1, 16), longest) * random.uniform(0.5, 1))


def _segment(name: str, value: object) -> str:
    # These would name another route.
    if value in ("", ".", ".."):
        raise ValueError(f"{name} cannot be {value!r}")
    return quote(str(value), safe="")


def _query_value(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool) else value
