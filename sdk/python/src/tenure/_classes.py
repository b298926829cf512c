"""Finding a class by the name that the journal has for it. Nothing is imported to do so."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Collection, Iterator
from typing import Any


class Classes:
    """The classes that one pass has named or found."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, frozenset[str]], type[Any] | None] = {}
        self._modules = len(sys.modules)

    def name(self, cls: type, fields: Collection[str] = ()) -> str:
        self._known[_name(cls), frozenset(fields)] = cls
        return _name(cls)

    def find(self, name: str, fields: Collection[str] = ()) -> type[Any] | None:
        """The fields tell apart classes of one name, such as those that a factory makes."""
        if self._modules != len(sys.modules):  # The program may since have imported one that was missing.
            self._modules = len(sys.modules)
            self._known = {key: cls for key, cls in self._known.items() if cls is not None}
        key = name, frozenset(fields)
        if key not in self._known:
            self._known[key] = _search(name, key[1])
        return self._known[key]


def _name(cls: type) -> str:
    return f"{getattr(cls, '__module__', '')}:{cls.__qualname__}"


def _search(name: str, fields: frozenset[str]) -> type[Any] | None:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        # Not getattr, since a module's __getattr__ may import.
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and _fields(found) >= fields:
        return found
    candidates = [cls for cls in (*_in_callers(), *_newest_first()) if cls.__qualname__ == path and _name(cls) == name]
    if isinstance(found, type):
        candidates.insert(0, found)
    return min(candidates, key=lambda cls: len(fields - _fields(cls)), default=None)


def _fields(cls: type) -> set[str]:
    return {name for table in ("__dataclass_fields__", "model_fields", "_fields") for name in getattr(cls, table, ())}


def _in_callers() -> Iterator[type]:
    """A class that is defined in the handler is a new one on each pass, and only its frame has this pass's."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield from (value for value in list(frame.f_locals.values()) if issubclass(type(value), type))


def _newest_first() -> Iterator[type]:
    seen: set[int] = set()
    stack: list[type] = [object]
    while stack:
        cls = stack.pop()
        if id(cls) not in seen:
            seen.add(id(cls))
            yield cls
            stack += type.__subclasses__(cls)
