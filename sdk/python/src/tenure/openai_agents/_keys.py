"""The keys of model calls. Those of tool calls and approvals are made from them."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from .._calls import Try
from .._pass import Pass

# The key of the tool call that the caller is in, and the try that this call began in.
_tool_call: ContextVar[tuple[str, Try | None] | None] = ContextVar("tenure_tool_call", default=None)
# A try counts for itself, since a replay does not enter its step.
_counts: WeakKeyDictionary[Pass | Try, Counter[str]] = WeakKeyDictionary()


def next_model_key(current: Pass, name: str) -> str:
    """NAME/N, below the key of the tool call or the step that the agent runs in."""
    attempt, tool_call = current.try_around(), _tool_call.get()
    if tool_call is not None and tool_call[1] is attempt:
        name = f"{tool_call[0]}/{name}"
    elif attempt is not None:
        name = f"{attempt.call.key}/{name}"
    with current.lock:
        counts = _counts.setdefault(attempt or current, Counter())
        counts[name] += 1
        return f"{name}/{counts[name]}"


@contextlib.contextmanager
def inside_tool_call(current: Pass, key: str) -> Iterator[None]:
    token = _tool_call.set((key, current.try_around()))
    try:
        yield
    finally:
        # A coroutine that is collected is closed in another context.
        with contextlib.suppress(ValueError):
            _tool_call.reset(token)


def is_inside_tool_call() -> bool:
    return _tool_call.get() is not None
