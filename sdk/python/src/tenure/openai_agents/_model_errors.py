"""Which failures of a model call are tried again, and when."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from agents import ModelBehaviorError, UserError
from openai.types.responses import Response

from .._errors import PermanentError, RetryAfter

_PASSING_STATUSES = (408, 409, 429)
_PASSING_CODES = (None, "server_error", "rate_limit_exceeded", "vector_store_timeout")


def for_retry(error: Exception) -> Exception | None:
    """What a step raises in the error's place, if not the error itself. LiteLLM's errors have the same attributes as OpenAI's."""
    status, code = getattr(error, "status_code", None), getattr(error, "code", None)
    # The framework would repeat this one itself, on top of the step's tries.
    if code == "conversation_locked":
        return RetryAfter(1, str(error))
    is_refusal = isinstance(status, int) and 400 <= status < 500 and status not in _PASSING_STATUSES
    if is_refusal or code == "insufficient_quota" or isinstance(error, UserError):
        return PermanentError("model_refused", str(error))
    seconds = _asked_pause(getattr(getattr(error, "response", None), "headers", None) or {})
    return None if seconds is None else RetryAfter(seconds, str(error))


def of_failed(response: Response) -> Exception:
    """For a stream that began well, and ended with a failure."""
    code, message = (response.error.code, response.error.message) if response.error else (None, "no reason was given")
    text = f"the model's response failed: {message}"
    return ModelBehaviorError(text) if code in _PASSING_CODES else PermanentError("model_refused", text)


def _asked_pause(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with contextlib.suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with contextlib.suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
