"""JSON Schemas from type hints, and the values of those types from JSON."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections import abc
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date, datetime
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints
from uuid import UUID

from . import _json

Schema = dict[str, Any]

_SCALARS: dict[object, str] = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def _as_is(value: Any) -> Any:
    return value


class Shape(NamedTuple):
    schema: Schema
    load: Callable[[Any], Any] = _as_is
    """Makes the hinted type of JSON that fits the schema."""


class Hints:
    """Describes the hints of one schema, whose definitions it gathers."""

    def __init__(self, output: bool = False) -> None:
        self._output = output
        self._definitions: Schema = {}
        self._open: dict[type, list[Shape]] = {}
        self._recursive: set[type] = set()

    def whole(self, shape: Shape) -> Shape:
        return Shape({**shape.schema, "$defs": self._definitions}, shape.load) if self._definitions else shape

    def describe(self, hint: Any) -> Shape:
        """Raises TypeError for a type that JSON cannot hold."""
        hint = type(None) if hint is None else getattr(hint, "__supertype__", hint)
        origin, args = get_origin(hint) or hint, get_args(hint)
        if hint is Any or hint is object:
            return Shape({})
        if origin is Annotated:
            return _annotated(self.describe(args[0]), args[1:])
        if origin is Literal:
            return Shape(_choices(args))
        if origin is typing.Union or origin is types.UnionType:
            return self._union(args)
        if getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
            return self.describe(args[0])
        if type(hint).__name__ == "TypeAliasType":
            return self.describe(hint.__value__)
        if origin is int:
            # JSON Schema counts 2.0 as an integer.
            return Shape({"type": "integer"}, int)
        if origin in _SCALARS:
            return Shape({"type": _SCALARS[origin]})
        if origin in (dict, abc.Mapping, abc.MutableMapping) and (not args or args[0] in (str, Any)):
            return self._mapping(args[1] if args else Any)
        if origin is tuple and args and args[-1] is not ...:
            return self._row(args)
        if origin in (list, tuple, set, frozenset, abc.Sequence):
            return self._array(list if origin is abc.Sequence else origin, args[0] if args else Any)
        if isinstance(hint, type) and not args and (shape := self._class(hint)):
            return shape
        raise TypeError(f"{hint!r} cannot be JSON")

    def record(self, hints: Mapping[str, Any], required: Collection[str], closed: bool = True) -> Shape:
        """An object with named fields, which loads as a dict."""
        fields = {name: self.describe(hint) for name, hint in hints.items()}
        schema: Schema = {"type": "object", "properties": {name: field.schema for name, field in fields.items()}}
        if required:
            schema["required"] = [name for name in fields if name in required]
        if closed:
            schema["additionalProperties"] = False
        return Shape(schema, lambda value: {k: fields[k].load(v) if k in fields else v for k, v in value.items()})

    def _mapping(self, hint: Any) -> Shape:
        schema, load = self.describe(hint)
        return Shape(
            {"type": "object", "additionalProperties": schema} if schema else {"type": "object"},
            lambda value: {k: load(v) for k, v in value.items()},
        )

    def _array(self, make: Callable[[Iterable[Any]], object], hint: Any) -> Shape:
        schema, load = self.describe(hint)
        return Shape({"type": "array", "items": schema}, lambda value: make(map(load, value)))

    def _row(self, hints: tuple[Any, ...]) -> Shape:
        items = [self.describe(hint) for hint in hints]
        return Shape(
            {"type": "array", "prefixItems": [item.schema for item in items], "minItems": len(items), "maxItems": len(items)},
            lambda value: tuple(item.load(v) for item, v in zip(items, value, strict=True)),
        )

    def _union(self, hints: tuple[Any, ...]) -> Shape:
        options = [self.describe(hint) for hint in hints]

        def load(value: Any) -> Any:
            for option in options:
                if _resembles(value, option.schema) and (value is not None or "$ref" not in option.schema):
                    try:
                        return option.load(value)
                    except (AttributeError, TypeError, ValueError):
                        continue
            return value

        return Shape({"anyOf": [option.schema for option in options]}, load)

    def _class(self, cls: type[Any]) -> Shape | None:
        if issubclass(cls, Enum):
            return Shape(_choices([member.value for member in cls]), cls)
        if cls is datetime:
            return Shape({"type": "string", "format": "date-time"}, _datetime)
        if cls is date:
            return Shape({"type": "string", "format": "date"}, date.fromisoformat)
        if cls is UUID:
            return Shape({"type": "string", "format": "uuid"}, UUID)
        if hasattr(cls, "model_json_schema"):  # Pydantic's
            schema = cls.model_json_schema(mode="serialization" if self._output else "validation")
            self._definitions.update(schema.pop("$defs", {}))
            return Shape(schema, cls.model_validate)
        if dataclasses.is_dataclass(cls) or hasattr(cls, "__required_keys__"):
            return self._maybe_recursive(cls)
        return None

    def _maybe_recursive(self, cls: type[Any]) -> Shape:
        if (described := self._open.get(cls)) is not None:
            self._recursive.add(cls)
            return Shape({"$ref": f"#/$defs/{cls.__name__}"}, lambda value: described[0].load(value))
        self._open[cls] = []
        shape = self._fields(cls)
        self._open.pop(cls).append(shape)
        if cls in self._recursive:
            self._definitions[cls.__name__] = shape.schema
        return shape

    def _fields(self, cls: type[Any]) -> Shape:
        hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
        if not dataclasses.is_dataclass(cls):
            # With postponed annotations a TypedDict does not see its own Required and NotRequired.
            marks = {name: getattr(get_origin(hint), "_name", None) for name, hint in hints.items()}
            keys = {name for name in hints if marks[name] == "Required" or name in cls.__required_keys__}
            return self.record(hints, {name for name in keys if marks[name] != "NotRequired"})
        fields = [f for f in dataclasses.fields(cls) if f.init or self._output]
        required = [f.name for f in fields if f.default is f.default_factory]  # Both are MISSING.
        schema, load = self.record({f.name: hints[f.name] for f in fields}, required)
        return Shape(schema, lambda value: cls(**load(value)))


def plain(value: Any) -> Any:
    """Makes JSON of what a hint can describe, and leaves the rest as it is."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return _json.instant(value)
    if isinstance(value, date | UUID):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def _annotated(shape: Shape, notes: Iterable[object]) -> Shape:
    """A text describes the value, and a dict adds keywords."""
    schema = dict(shape.schema)
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, dict):
            schema.update(note)
    return Shape(schema, shape.load)


def _choices(values: Collection[Any]) -> Schema:
    kinds = {_SCALARS.get(type(value)) for value in values}
    if None in kinds:
        raise TypeError(f"the choices {values!r} cannot be JSON")
    return {"type": kinds.pop(), "enum": list(values)} if len(kinds) == 1 else {"enum": list(values)}


def _resembles(value: Any, schema: Schema) -> bool:
    """Whether a value is of this member of a union. The server has checked that it is of one."""
    kind = {**_SCALARS, dict: "object", list: "array"}[type(value)]
    kinds = {kind, "integer", "number"} if kind == "integer" or (kind == "number" and value.is_integer()) else {kind}
    if schema.get("type", kind) not in kinds or value not in schema.get("enum", [schema.get("const", value)]):
        return False
    if kind != "object":
        return True
    fields = schema.get("properties", {})
    return all(name in value for name in schema.get("required", ())) and all(
        _resembles(item, fields[name]) if name in fields else schema.get("additionalProperties") is not False
        for name, item in value.items()
    )


def _datetime(text: str) -> datetime:
    # Before Python 3.11, fromisoformat takes no Z, and only 3 or 6 digits after the point.
    text = re.sub(r"\.\d+", lambda digits: digits[0][:7].ljust(7, "0"), text.upper())
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
