"""What the sync and the async scenarios share."""

import builtins
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tenure import PermanentError, Retry, RetryAfter

F = TypeVar("F", bound=Callable[..., Any])

HANDLERS: list[tuple[Callable[..., Any], dict[str, Any]]] = []
ALWAYS = sys.maxsize
REPLAY = 1.5
FORM = {"ok": bool}


def scenario(**options: Any) -> Callable[[F], F]:
    def add(function: F) -> F:
        HANDLERS.append((function, {"max_attempts": 3, "initial_backoff": 0.01, **options}))
        return function

    return add


def tries(attempts: int) -> Retry:
    return Retry(attempts, initial_backoff=0.01)


class Declined(Exception):
    def __init__(self, why: str, *, reason: int) -> None:
        super().__init__(why)
        self.reason = reason


def count(log: str, word: str) -> int:
    return Path(log).read_text().splitlines().count(word) if Path(log).exists() else 0


def note(log: str, word: str) -> int:
    """Gives how often the word is there now."""
    with open(log, "a") as effects:
        effects.write(word + "\n")
    return count(log, word)


def work(log: str, word: str, failures: int = 0, message: str = "the service is down") -> str:
    if note(log, word) <= failures:
        raise ConnectionError(message)
    return word


def decline(log: str) -> str:
    note(log, "card")
    raise Declined("no funds", reason=51)


def limited(log: str, seconds: float, failures: int) -> None:
    if note(log, "limited") <= failures:
        raise RetryAfter(seconds)


def look_up() -> None:
    if sys.version_info >= (3, 11):
        group = builtins.ExceptionGroup
    else:
        from exceptiongroup import ExceptionGroup as group
    raise RuntimeError("lookup failed") from group("two problems", [LookupError("no such customer"), OSError("over quota")])


def doubled(number: int) -> int:
    if number < 0:
        raise PermanentError("negative", f"{number} is negative")
    return 2 * number


def toss(log: str, key: str) -> None:
    work(log, f"run {key}", random.choice([0, ALWAYS]))


def echo(log: str, key: str, value: str) -> str:
    note(log, f"run {key}")
    return value
