"""What the catalog says of an operation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    effect: Literal["read", "idempotent", "keyed", "unsafe"]
    timeout: float
    """The server's own bound on a call, in seconds."""
    query: Sequence[str] = ()
    headers: Sequence[str] = ()
    required: Sequence[str] = ()
    times: Sequence[str] = ()
    body: bool = False
    upload: str | None = None
    replaced_by: str | None = None
