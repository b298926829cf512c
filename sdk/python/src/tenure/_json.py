"""JSON as Tenure takes it."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    """Raises TypeError or ValueError for what JSON cannot hold, such as a set or NaN."""
    # A lone surrogate goes as its escape, and the server says where it is.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def copied(value: object) -> Any:
    """The value as the server would give it back. Raises as encode does."""
    return json.loads(encode(plain(value)))


def fits(value: object) -> bool:
    try:
        encode(value)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def storable(text: str) -> str:
    """Replaces NUL and lone surrogates, which the server refuses."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def plain(value: Any) -> Any:
    """Makes JSON of what a hint can describe, and leaves the rest as it is."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return instant(value)
    if isinstance(value, date | time | UUID | Decimal):
        return str(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "__get_pydantic_core_schema__") or hasattr(value, "__pydantic_fields__"):
        return sys.modules["pydantic"].TypeAdapter(type(value)).dump_python(value, mode="json", by_alias=True)
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def instant(moment: datetime) -> str:
    """A naive time is local, as everywhere in Python."""
    return moment.astimezone(timezone.utc).isoformat()


def iso(text: str) -> str:
    """Before Python 3.11, fromisoformat takes no Z, and only 3 or 6 digits after the point."""
    return re.sub(r"\.\d+", lambda digits: digits[0][:7].ljust(7, "0"), text.upper()).replace("Z", "+00:00")
