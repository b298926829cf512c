"""Which failures a handler has gone past, and which were stored only because another branch moved on."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import _failures
from ._journal import Entry


class Branch:
    """A task, a thread, or one job of a thread pool."""

    def __init__(self, parent: Branch | None = None) -> None:
        self.parent = parent
        self.failures: list[Failure] = []
        """Those that it got, or that its parent had got when it began this branch."""
        self.open_calls = 0
        self.children = 0
        """How many tasks it began are still running."""
        self.is_joined: Callable[[], bool] = lambda: True

    def ancestors(self) -> Iterator[Branch]:
        branch = self.parent
        while branch is not None:
            yield branch
            branch = branch.parent


@dataclass(eq=False)
class Failure:
    entry: Entry
    error: BaseException
    branch: Branch
    joining: list[Branch]
    """The ancestors that were in no step or wait of their own when it came, and so were waiting for their branches."""


class Failures:
    """Those that have been delivered in one pass."""

    def __init__(self) -> None:
        self.unsettled: dict[Failure, None] = {}
        self._by_error: dict[int, Failure] = {}

    def add(self, entry: Entry, error: BaseException, branch: Branch) -> None:
        failure = Failure(entry, error, branch, [above for above in branch.ancestors() if not above.open_calls])
        self._by_error[id(error)] = failure
        if not entry.settled:
            self.unsettled[failure] = None
            branch.failures.append(failure)

    def held_by(self, branch: Branch) -> list[Failure]:
        """The unsettled failures that the calling branch got, or is handling in except or finally."""
        held = list(branch.failures)
        if self.unsettled and (handling := sys.exc_info()[1]) is not None:
            held += [self._by_error[id(error)] for error in _failures.walk(handling) if id(error) in self._by_error]
        return [failure for failure in held if failure in self.unsettled]

    def settle(self, branch: Branch, all_joined: bool) -> list[str]:
        """Notes that the calling branch begins a step or a wait, and gives the keys of the failures that it goes past."""
        passed = self.held_by(branch)
        if all_joined:
            frames = {frame for frame, _ in traceback.walk_stack(inspect.currentframe())}
            for failure in self.unsettled:
                # A branch that has merely finished may yet be awaited, and raise.
                joined = branch in failure.joining and failure.branch.is_joined()
                if joined or any(frame in frames for frame, _ in traceback.walk_tb(failure.error.__traceback__)):
                    passed.append(failure)
        branch.failures.clear()
        for failure in passed:
            self.unsettled.pop(failure, None)
            failure.entry.settled = True
        return list(dict.fromkeys(failure.entry.key for failure in passed))

    def behind(self, error: BaseException, implicit: bool) -> list[Failure]:
        """The failures that an error is, holds or was caused by. What lies below one of them does not count."""
        found = _failures.walk(error, implicit, stop=lambda error: id(error) in self._by_error)
        return [self._by_error[id(error)] for error in found if id(error) in self._by_error]
