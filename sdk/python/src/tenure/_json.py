"""JSON as Tenure takes it."""

from __future__ import annotations

import json
from datetime import datetime, timezone


def encode(value: object) -> bytes:
    """Raises TypeError or ValueError for what JSON cannot hold, such as a set or NaN."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # A lone surrogate goes as its escape, and the server says where it is.
    return text.encode(errors="backslashreplace")


def instant(time: datetime) -> str:
    """A naive time is local, as everywhere in Python."""
    return time.astimezone(timezone.utc).isoformat()
