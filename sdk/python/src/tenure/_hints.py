"""JSON Schemas from type hints, and the values of those types from JSON."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import itertools
import types
import typing
from collections import abc
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, cast, get_args, get_origin, get_type_hints
from uuid import UUID

from . import _json
from ._metadata import Metadata, fields_of, is_field, type_adapter

Schema = dict[str, Any]

_SCALARS: dict[object, str] = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_DEFS = "#/$defs/"

NO_DEFAULT: Any = inspect.Parameter.empty


def _as_is(value: Any) -> Any:
    return value


class Shape(NamedTuple):
    schema: Schema
    load: Callable[[Any], Any] = _as_is
    """Makes the hinted type of JSON that fits the schema."""


class Hints:
    """Describes the hints of one schema, whose definitions it gathers.

    With legacy set it gives the schema that release 0.1.0 gave, which a server may still hold for
    the handler's version. That release read nothing of Field, and let one definition replace another.
    """

    def __init__(self, output: bool = False, legacy: bool = False) -> None:
        self._output, self._legacy = output, legacy
        self._definitions: Schema = {}
        self._open: dict[type, list[Shape]] = {}
        self._recursive: dict[type, str] = {}
        self.ignored: list[object] = []
        """Metadata that was not understood."""

    def whole(self, shape: Shape) -> Shape:
        schema = shape.schema
        if not self._legacy and (name := schema.get("$ref", "").removeprefix(_DEFS)) in self._definitions:
            # An MCP tool's schema must say at its top that it is an object.
            schema = {**self._definitions[name], **{k: v for k, v in schema.items() if k != "$ref"}}
        return Shape({**schema, "$defs": self._definitions}, shape.load) if self._definitions else shape

    def describe(self, hint: Any) -> Shape:
        """Raises TypeError for a type that JSON cannot hold."""
        hint = type(None) if hint is None else getattr(hint, "__supertype__", hint)
        origin, args = get_origin(hint) or hint, get_args(hint)
        if hint is Any or hint is object:
            return Shape({})
        if origin is Annotated:
            return self._annotated(args[0], args[1:])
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

    def arguments(self, hints: Mapping[str, Any], defaults: Mapping[str, Any], closed: bool = True) -> Shape:
        """An object that loads as keyword arguments. A Field may give one its default, and another name in JSON."""
        properties: dict[str, Any] = {}
        names: dict[str, str] = {}
        filled: dict[str, Any] = {}
        required = []
        for name, hint in hints.items():
            default, alias = defaults.get(name, NO_DEFAULT), name
            has_plain_default = default is not NO_DEFAULT and not is_field(default)
            if is_field(default):
                hint = Annotated[hint, default]
            for info in fields_of(hint):
                if not info.is_required() and not has_plain_default:
                    filled[name] = info
                if isinstance(info.validation_alias, str) and not (self._legacy or self._output):
                    alias = info.validation_alias
            optional = default is not NO_DEFAULT if self._legacy else name in filled or has_plain_default
            if not optional:
                required.append(alias)
            properties[alias], names[alias] = hint, name
        schema, load = self.record(properties, required, closed)

        def fill(value: Any) -> dict[str, Any]:
            given = {names.get(alias, alias): item for alias, item in load(value).items()}
            for name in hints:
                if name not in given and name in filled:
                    given[name] = filled[name].get_default(call_default_factory=True)
                elif name not in given and is_field(defaults.get(name)):
                    raise ValueError(f"{name!r} is missing")
            return given

        return Shape(schema, fill)

    def _annotated(self, hint: Any, notes: Iterable[object]) -> Shape:
        metadata = Metadata().read(note for note in notes if not self._legacy or isinstance(note, str | dict))
        shape = None
        if metadata.needs_pydantic:
            # Pydantic refuses some types that are described here, such as typing.TypedDict before Python 3.12.
            with contextlib.suppress(TypeError, RuntimeError):
                shape = self._pydantic(Annotated[(hint, *metadata.constraints)])
        if shape is None:
            schema, load = self.describe(hint)
            shape = Shape({**schema, **metadata.bounds(str(schema.get("type")))}, load)
        self.ignored += metadata.unknown
        return Shape({**shape.schema, **metadata.keywords}, shape.load)

    def _pydantic(self, hint: Any) -> Shape:
        mode = "serialization" if self._output else "validation"
        if isinstance(hint, type) and hasattr(hint, "model_json_schema"):
            schema, validate = cast(Any, hint).model_json_schema(mode=mode), cast(Any, hint).model_validate_json
        else:
            adapter = type_adapter(hint)
            schema, validate = adapter.json_schema(mode=mode), adapter.validate_json
        # A strict model takes a text for a datetime, or an array for a tuple, only from JSON.
        return Shape(self._adopt(schema), lambda value: validate(_json.encode(value)))

    def _adopt(self, schema: Schema) -> Schema:
        """Moves a schema's definitions among the others, and renames those whose name means something else there."""
        definitions = schema.pop("$defs", {})
        names: dict[str, str] = {}
        # A definition that refers to a renamed one differs in turn.
        while not self._legacy and (
            clashes := [
                name
                for name, definition in definitions.items()
                if name not in names and name in self._definitions and self._definitions[name] != _renamed(definition, names)
            ]
        ):
            for name in clashes:
                names[name] = self._free_name(name, {*definitions, *names.values()})
        self._definitions.update({names.get(name, name): _renamed(found, names) for name, found in definitions.items()})
        adopted: Schema = _renamed(schema, names)
        return adopted

    def _free_name(self, name: str, taken: Collection[str] = ()) -> str:
        candidates = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        return next(free for free in candidates if free not in self._definitions and free not in taken)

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
        if cls in _STANDARD:
            return Shape(dict(_STANDARD[cls].schema), _STANDARD[cls].load)
        if hasattr(cls, "model_json_schema"):
            return self._pydantic(cls)
        if not self._legacy and (hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_fields__")):
            return self._pydantic(cls)
        if dataclasses.is_dataclass(cls) or hasattr(cls, "__required_keys__"):
            return self._maybe_recursive(cls)
        return None

    def _maybe_recursive(self, cls: type[Any]) -> Shape:
        if (described := self._open.get(cls)) is not None:
            if cls not in self._recursive:
                self._recursive[cls] = cls.__name__ if self._legacy else self._free_name(cls.__name__)
                self._definitions[self._recursive[cls]] = {}
            return Shape({"$ref": _DEFS + self._recursive[cls]}, lambda value: described[0].load(value))
        self._open[cls] = []
        shape = self._fields(cls)
        self._open.pop(cls).append(shape)
        if cls in self._recursive:
            self._definitions[self._recursive[cls]] = shape.schema
        return shape

    def _fields(self, cls: type[Any]) -> Shape:
        hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
        if not dataclasses.is_dataclass(cls):
            # With postponed annotations a TypedDict does not see its own Required and NotRequired.
            marks = {name: getattr(get_origin(hint), "_name", None) for name, hint in hints.items()}
            keys = {name for name in hints if marks[name] == "Required" or name in cls.__required_keys__}
            return self.record(hints, {name for name in keys if marks[name] != "NotRequired"})
        fields = [f for f in dataclasses.fields(cls) if f.init or self._output]
        missing = dataclasses.MISSING
        defaults = {f.name: f.default for f in fields if f.default is not missing or f.default_factory is not missing}
        schema, load = self.arguments({f.name: hints[f.name] for f in fields}, defaults)
        return Shape(schema, lambda value: cls(**load(value)))


def _renamed(schema: Any, names: Mapping[str, str]) -> Any:
    if isinstance(schema, dict):
        return {key: _renamed(value, names) for key, value in schema.items()}
    if isinstance(schema, list):
        return [_renamed(value, names) for value in schema]
    # References are under $ref, and in a discriminator's mapping.
    if isinstance(schema, str) and schema.startswith(_DEFS) and (name := schema.removeprefix(_DEFS)) in names:
        return _DEFS + names[name]
    return schema


def _choices(values: Collection[Any]) -> Schema:
    kinds = {_SCALARS.get(type(value)) for value in values}
    if None in kinds:
        raise TypeError(f"the choices {values!r} cannot be JSON")
    return {"type": kinds.pop(), "enum": list(values)} if len(kinds) == 1 else {"enum": list(values)}


def _resembles(value: Any, schema: Schema) -> bool:
    """Whether a value is of this member of a union. The server has checked that it is of one."""
    kind = {**_SCALARS, dict: "object", list: "array"}[type(value)]
    kinds = {kind, "integer", "number"} if kind == "integer" or (kind == "number" and value.is_integer()) else {kind}
    if kinds.isdisjoint(_listed(schema.get("type", kind))) or value not in schema.get("enum", [schema.get("const", value)]):
        return False
    if kind != "object":
        return True
    fields = schema.get("properties", {})
    return all(name in value for name in schema.get("required", ())) and all(
        _resembles(item, fields[name]) if name in fields else schema.get("additionalProperties") is not False
        for name, item in value.items()
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _decimal(value: object) -> Decimal:
    try:
        return Decimal(str(value))
    except InvalidOperation:
        raise ValueError(f"{value!r} is not a number") from None


_STANDARD: dict[type, Shape] = {
    datetime: Shape({"type": "string", "format": "date-time"}, lambda text: datetime.fromisoformat(_json.iso(text))),
    date: Shape({"type": "string", "format": "date"}, date.fromisoformat),
    time: Shape({"type": "string"}, lambda text: time.fromisoformat(_json.iso(text))),
    timedelta: Shape({"type": "number"}, lambda seconds: timedelta(seconds=seconds)),
    UUID: Shape({"type": "string", "format": "uuid"}, UUID),
    Decimal: Shape({"anyOf": [{"type": "number"}, {"type": "string"}]}, _decimal),
}
