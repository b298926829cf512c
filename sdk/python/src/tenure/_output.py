"""A handler's chunks and usage: which step each belongs to, and which an earlier pass has stored."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real

from . import _json, models
from ._calls import current_try
from ._pass import Pass


def write(current: Pass, chunk: object, stream: str) -> None:
    try:
        text = _json.encode([stream, _json.plain(chunk)])
    except (TypeError, ValueError, RecursionError) as error:
        current.abort("invalid_chunk", f"a chunk cannot be JSON: {error}")
    # A copy, since it may be sent after the handler has changed what it passed.
    stream, value = json.loads(text)
    _send(current, {"kind": "chunk", "stream": stream, "value": value}, len(text))


def usage(current: Pass, amounts: Mapping[str, object]) -> None:
    numbers = {}
    for name, amount in amounts.items():
        if not (isinstance(amount, Real | Decimal) and math.isfinite(amount)):
            current.abort("invalid_usage", f"the usage {name!r} is {amount!r:.80}, and must be a finite number")
        numbers[name] = float(amount)
    if numbers:
        _send(current, {"kind": "usage", "usage": numbers}, len(_json.encode(numbers)))


def _send(current: Pass, record: models.JournalRecord, size: int) -> None:
    lease, attempt = current.lease, current_try.get()
    with current.lock:
        # The function of an undo step holds the context of an earlier pass of the same lease.
        if attempt is not None and attempt.owner.lease is lease:
            record["key"] = attempt.call.key
            if record["kind"] == "chunk":
                if attempt.over:
                    return
                lease.streamed.add(attempt.call.key)
            attempt.owner.feed.send_output(record, size)
        # What the handler does as it unwinds is no part of its path.
        elif not (current.interrupted or current.outcome is not None or lease.head["undoing"] or lease.cancellation.cancelled):
            current.observer.wrote()
            current.written += 1
            if current.written > lease.written:
                lease.written = current.written
                current.feed.send_output(record, size)
