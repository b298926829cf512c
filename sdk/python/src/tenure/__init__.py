"""The client and the worker of Tenure, a durable runtime for AI agents.

The async client is in tenure.aio, and the types of requests and answers are in tenure.models.
"""

from . import _catalog, models
from ._cancellation import Cancellation
from ._client import Client
from ._context import Answer, AsyncContext, Context, Question
from ._errors import (
    APIError,
    Cancelled,
    Interrupted,
    PermanentError,
    RequestTimeout,
    RunFailed,
    TenureError,
    TransportError,
    WaitTimeout,
)
from ._transport import Download
from ._upload import File
from ._worker import Worker

__version__ = _catalog.VERSION

__all__ = [
    "APIError",
    "Answer",
    "AsyncContext",
    "Cancellation",
    "Cancelled",
    "Client",
    "Context",
    "Download",
    "File",
    "Interrupted",
    "PermanentError",
    "Question",
    "RequestTimeout",
    "RunFailed",
    "TenureError",
    "TransportError",
    "WaitTimeout",
    "Worker",
    "models",
]
