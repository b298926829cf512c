"""The deciding part of waiting for a run, which both clients share."""

from __future__ import annotations

import math
import time
from typing import Any, Literal

from . import models
from ._errors import RunFailed, WaitTimeout

Until = Literal["end", "question"]

# Under the minute after which many proxies give up.
_POLL_SECONDS = 30


class Waiting:
    def __init__(self, until: Until, timeout: float | None) -> None:
        self._until, self._timeout = until, timeout
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout

    def seconds(self) -> float:
        """How long the next poll may wait."""
        return round(min(max(self._deadline - time.monotonic(), 0), _POLL_SECONDS), 3)

    def over(self, run: models.Run) -> bool:
        if run["ended_at"] or (self._until == "question" and any("question" in wait for wait in run["waiting"])):
            return True
        if self.seconds() == 0:
            raise WaitTimeout(f"run {run['id']} is still {run['status']} after {self._timeout} s")
        return False


def result_of(run: models.Run) -> Any:
    if run["status"] != "succeeded":
        raise RunFailed(run["id"], run["status"], run["error"])
    return run["result"]
