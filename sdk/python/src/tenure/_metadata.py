"""What Annotated and Pydantic's Field say about a value.

Pydantic is never imported here: a hint that holds something of it shows that the program has.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, get_args

from . import _json

_BOUNDS = {
    "gt": ["exclusiveMinimum"],
    "ge": ["minimum"],
    "lt": ["exclusiveMaximum"],
    "le": ["maximum"],
    "multiple_of": ["multipleOf"],
    "min_length": ["minLength", "minItems", "minProperties"],
    "max_length": ["maxLength", "maxItems", "maxProperties"],
}
_LENGTH_KEYWORD = {"string": 0, "array": 1, "object": 2}


@dataclass
class Metadata:
    keywords: dict[str, Any] = field(default_factory=dict)
    """To add to the schema as they are."""
    constraints: list[Any] = field(default_factory=list)
    """Bounds and validators, from Pydantic or annotated-types."""
    needs_pydantic: bool = False
    unknown: list[object] = field(default_factory=list)

    def read(self, notes: Iterable[Any]) -> Metadata:
        for note in notes:
            package = type(note).__module__.partition(".")[0]
            if isinstance(note, str):
                self.keywords["description"] = note
            elif isinstance(note, dict):
                self.keywords.update(note)
            elif is_field(note):
                self._read_field(note)
            elif isinstance(getattr(note, "documentation", None), str):  # typing_extensions.Doc
                self.keywords["description"] = note.documentation
            elif package == "pydantic" or hasattr(note, "__get_pydantic_core_schema__"):
                self.constraints.append(note)
                self.needs_pydantic = True
            elif package == "annotated_types":
                self.constraints += note if isinstance(note, Iterable) else [note]
            elif note is not None:  # Pydantic's conint and its like pad with None.
                self.unknown.append(note)
        return self

    def _read_field(self, info: Any) -> None:
        for name in "title", "description", "examples":
            if getattr(info, name) is not None:
                self.keywords[name] = _json.plain(getattr(info, name))
        if getattr(info, "deprecated", None):
            self.keywords["deprecated"] = True
        if not info.is_required() and info.default_factory is None and _json.fits(default := _json.plain(info.default)):
            self.keywords["default"] = default
        if isinstance(info.json_schema_extra, dict):
            self.keywords.update(info.json_schema_extra)
        elif info.json_schema_extra is not None:
            self.unknown.append(info.json_schema_extra)
        self.constraints += info.metadata
        if info.discriminator is not None:
            self.constraints.append(sys.modules["pydantic"].Field(discriminator=info.discriminator))
        self.needs_pydantic |= bool(info.metadata or info.discriminator)

    def bounds(self, json_type: str) -> dict[str, Any]:
        """The constraints as keywords, without Pydantic's help. Those that have no keyword join the unknown."""
        found: dict[str, Any] = {}
        for constraint in self.constraints:
            names = [name for name in _BOUNDS if isinstance(getattr(constraint, name, None), int | float)]
            if not names:
                self.unknown.append(constraint)
            for name in names:
                keywords = _BOUNDS[name]
                if len(keywords) > 1 and json_type in _LENGTH_KEYWORD:
                    keywords = [keywords[_LENGTH_KEYWORD[json_type]]]
                found.update(dict.fromkeys(keywords, getattr(constraint, name)))
        return found


def is_field(value: object) -> bool:
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(value, fields.FieldInfo)


def fields_of(hint: Any) -> list[Any]:
    """The Fields in an Annotated hint."""
    return [note for note in get_args(hint)[1:] if is_field(note)] if hasattr(hint, "__metadata__") else []


def type_adapter(hint: Any, config: Any = None) -> Any:
    return sys.modules["pydantic"].TypeAdapter(hint, config=config)
