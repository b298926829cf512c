"""The client and the worker of Tenure, a durable runtime for AI agents.

The async client is in tenure.aio, the unit test kit in tenure.testing, the adapter for the OpenAI
Agents SDK in tenure.openai_agents, and the types of requests and answers are in tenure.models.
"""

from . import _catalog, models
from ._cancellation import Cancellation
from ._client import Client
from ._context import AsyncContext, Context
from ._dispatch import Limit, Trigger, TriggerInput
from ._errors import (
    APIError,
    Cancelled,
    Interrupted,
    PermanentError,
    RequestTimeout,
    RetryAfter,
    RunFailed,
    StepFailed,
    StepTimeout,
    TenureError,
    TransportError,
    WaitTimeout,
)
from ._retry import Retry
from ._transport import Download
from ._upload import File
from ._waits import Answer, Question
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
    "Limit",
    "PermanentError",
    "Question",
    "RequestTimeout",
    "Retry",
    "RetryAfter",
    "RunFailed",
    "StepFailed",
    "StepTimeout",
    "TenureError",
    "TransportError",
    "Trigger",
    "TriggerInput",
    "WaitTimeout",
    "Worker",
    "models",
]
