"""A step or a wait that a handler has asked for."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum, auto
from typing import TYPE_CHECKING

from . import models
from ._journal import Entry
from ._retry import StepOptions

if TYPE_CHECKING:
    from ._branches import Branch
    from ._pass import Pass


class Signal(Enum):
    """What a blocked call is woken for."""

    RUN = auto()
    DELIVER = auto()
    INTERRUPT = auto()


class Call:
    def __init__(self, key: str, branch: Branch, outer: Try | None, options: StepOptions, waits: list[models.Wait]) -> None:
        self.key, self.branch, self.options = key, branch, options
        self.outer = outer
        """The try of the step whose function made this call."""
        self.waits = waits
        """Empty for a step. A large fan-out has one for each share of its inputs."""
        self.asked = time.monotonic()
        self.signal: Signal | None = None
        self.wake: Callable[[], object] | None = None
        self.entry: Entry | None = None
        """What was delivered."""
        self.attempt: Try | None = None
        """The try that the signal RUN is for."""
        self.tries = 0
        self.error: BaseException | None = None
        """What the last try raised, if that was in this pass."""
        self.recorded = False
        """Whether the step's result or failure has been sent."""


class Try:
    """One call of a step's function."""

    def __init__(self, owner: Pass, call: Call) -> None:
        self.owner, self.call = owner, call
        self.began = time.monotonic()
        self.inner: list[Call] = []
        self.blocked_on = 0
        """How many of the inner calls are blocked."""
        self.over = self.timed_out = False
        self.interrupted = False
        """Whether an inner call raised Interrupted. What the function makes of that is not stored."""


current_try: ContextVar[Try | None] = ContextVar("tenure_try", default=None)
