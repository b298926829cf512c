"""What durable was given, which holds for an agent and for those that it hands off to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from agents import ModelProvider

from .._errors import PermanentError
from .._retry import Duration, Retry
from ._steps import Steps
from ._usage import Price


@dataclass(frozen=True)
class Options:
    steps: Steps
    key: str
    stream: str | None
    prices: Mapping[str, Price]
    model_provider: ModelProvider
    model_retry: Retry
    tool_retry: Mapping[str, Retry]
    others_only: bool
    assignee: str | None
    approval_timeout: Duration | None


def unsupported(message: str) -> PermanentError:
    return PermanentError("unsupported_agent", message)
