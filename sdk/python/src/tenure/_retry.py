"""How often and for how long a step is tried."""

from __future__ import annotations

import random
from dataclasses import dataclass
from datetime import timedelta

Duration = float | timedelta
"""Seconds, if it is a number."""

LONGEST_PAUSE = 365 * 86400.0


def seconds_of(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


@dataclass(frozen=True)
class Retry:
    """Tries a step up to `attempts` times, which use none of the run's attempts.

    The pause doubles from initial_backoff up to max_backoff, and is then shortened at random by up to half.
    """

    attempts: int
    initial_backoff: Duration = 1
    max_backoff: Duration = 60

    def __post_init__(self) -> None:
        if not (isinstance(self.attempts, int) and 1 <= self.attempts <= 1000):
            raise ValueError(f"attempts is {self.attempts!r}, and must be a whole number from 1 to 1000")
        for name in "initial_backoff", "max_backoff":
            if not 0 <= seconds_of(getattr(self, name)) <= LONGEST_PAUSE:
                raise ValueError(f"{name} is {getattr(self, name)!r}, and must be from 0 seconds to a year")


def pause_after(retry: Retry, tries: int) -> float:
    doubled = seconds_of(retry.initial_backoff) * 2.0 ** min(tries - 1, 64)
    return min(doubled, seconds_of(retry.max_backoff)) * random.uniform(0.5, 1)


@dataclass(frozen=True)
class StepOptions:
    retry: Retry | None = None
    timeout: float | None = None
    keeps_result: bool = True
    exact: bool = False
    """Whether a result keeps its bare tuples, and the keys of its dicts that are numbers."""
