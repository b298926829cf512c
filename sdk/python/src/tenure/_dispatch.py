"""What a handler declares of when its runs start."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Limit:
    """Bounds a handler's runs over all workers. Give one of running and active.

    Args:
        running: Bounds the runs that workers hold at once. A run that waits is not counted.
        active: Bounds the runs between their first lease and their end, waits included.
        by: A top-level field of the input. Each of its values has the limit to itself.
    """

    running: int | None = None
    active: int | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        if (self.running is None) == (self.active is None):
            raise ValueError("a Limit takes one of running and active: give two limits to have both")


@dataclass(frozen=True)
class Trigger:
    """Starts a run of a handler when something happens to another run of its namespace.

    The handler takes those fields of TriggerInput that it wants by name, or all as (ctx, input: TriggerInput, /).

    Args:
        event: A run that times out has failed.
        handler: Whose runs to watch. Every handler's by default.
    """

    event: Literal["run.succeeded", "run.failed", "question.opened"]
    handler: str | None = None


@dataclass(frozen=True)
class TriggerInput:
    """The input of a run that a Trigger started. It describes the run that was watched.

    Args:
        error: Its code and message, for run.failed.
        question_id, message: For question.opened.
    """

    event: str
    run_id: str
    handler: str
    status: str
    error: dict[str, str] | None = None
    question_id: str | None = None
    message: str | None = None


def as_json(option: str, kind: type, items: Iterable[object]) -> list[dict[str, Any]] | None:
    """Gives None for no items, since an older server refuses even an empty list."""
    listed = []
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{option} holds {item!r}, and must be a list of {kind.__name__}")
        listed.append({name: value for name, value in vars(item).items() if value is not None})
    return listed or None
