"""A step's result as plain JSON, and a hint that gives it its types again.

A hint is None for plain JSON. Otherwise it is {"is": KIND}, with "class" for a class of the
program's. The hints of what a value holds are "each" if all are alike, and else "at", by index or name.
Objects are put together from their fields and not validated again, so a validator that changes
a value does not change it twice.
"""

from __future__ import annotations

import base64
import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from . import _json
from ._classes import Classes
from ._errors import log
from ._metadata import type_adapter

Hint = dict[str, Any] | None

_PLAIN = {str, int, float, bool, type(None)}
_COLLECTIONS: dict[str, type[Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset, "list": list}
# A datetime is a date too, so it comes first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
}


def dump(value: Any, classes: Classes, exact: bool = False) -> tuple[Any, Hint]:
    """Raises TypeError or ValueError for what cannot be stored.

    A bare tuple becomes a list and a bare dict's number keys become texts, as JSON has it. With
    exact set, as in an object's fields, they are kept.
    """
    if type(value) in _PLAIN:
        return value, None
    if isinstance(value, Enum):
        data, hint = dump(value.value, classes, True)
        return data, {"is": "enum", "class": classes.name(type(value)), **({"each": hint} if hint else {})}
    if hasattr(value, "__pydantic_fields_set__") and not isinstance(value, type):
        return _dump_model(value, classes)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {f.name: dump(getattr(value, f.name), classes, True) for f in dataclasses.fields(value)}
        data, inner = _members(fields)
        derived = {"init": True} if getattr(value, "__dict__", {}).keys() - fields.keys() else {}
        return data, {"is": "dataclass", "class": classes.name(type(value), fields), **inner, **derived}
    if isinstance(value, Mapping):
        return _dump_mapping(value, classes, exact)
    if isinstance(value, list | tuple | set | frozenset):
        return _dump_collection(value, classes, exact)
    for kind, (cls, write, _) in _SCALARS.items():
        if isinstance(value, cls):
            zone = getattr(value, "tzinfo", None)
            return write(value), {"is": kind, **({"zone": zone.key} if isinstance(zone, ZoneInfo) and zone.key else {})}
    if isinstance(value, str | int | float):
        return value, None
    if hasattr(value, "get_secret_value"):
        raise ValueError(f"a {type(value).__name__} would be stored for all who can read the run")
    if hasattr(value, "__get_pydantic_core_schema__") and not isinstance(value, type):
        return _json.plain(value), {"is": "pydantic", "class": classes.name(type(value))}
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def _members(dumped: dict[str, tuple[Any, Hint]]) -> tuple[dict[str, Any], dict[str, Any]]:
    hints = {name: hint for name, (_, hint) in dumped.items() if hint}
    first = next(iter(hints.values()), None)
    alike = len(hints) == len(dumped) and all(hint == first for hint in hints.values())
    return {name: data for name, (data, _) in dumped.items()}, {} if not hints else {"each": first} if alike else {"at": hints}


def _dump_collection(value: Any, classes: Classes, exact: bool) -> tuple[Any, Hint]:
    named = isinstance(value, tuple) and hasattr(value, "_fields")
    kind = next(kind for kind, cls in _COLLECTIONS.items() if isinstance(value, cls))
    exact = exact or named or kind.endswith("set")
    items, inner = list(value), dict[str, Any]()
    if not _PLAIN.issuperset(map(type, items)):
        data, inner = _members({str(i): dump(item, classes, exact) for i, item in enumerate(items)})
        items = list(data.values())
    if named:
        return items, {"is": "namedtuple", "class": classes.name(type(value)), **inner}
    if kind == "tuple" and not exact:
        kind = "list"
    return items, {"is": kind, **inner} if inner or kind != "list" else None


def _dump_mapping(value: Mapping[Any, Any], classes: Classes, exact: bool) -> tuple[Any, Hint]:
    keys: dict[str, tuple[Any, Hint]] = {}
    items = {}
    for key, item in value.items():
        name, hint = dump(key, classes, True)
        if not isinstance(name, str):
            name = _json.encode(name).decode()
            hint = {"is": "json", "each": hint} if exact or hint else None
        keys[name], items[name] = (name, hint), dump(item, classes, exact)
    data, inner = _members(items)
    if key_hints := _members(keys)[1]:
        inner["keys"] = key_hints
    return data, {"is": "dict", **inner} if inner else None


def _dump_model(model: Any, classes: Classes) -> tuple[Any, Hint]:
    declared = type(model).model_fields
    held = {**{name: item for name, item in vars(model).items() if name in declared}, **(model.model_extra or {})}
    fields: dict[str, tuple[Any, Hint]] = {}
    for name, item in held.items():
        try:
            fields[name] = dump(item, classes, True)
        except TypeError:
            # A type that only Pydantic knows, such as a path or an IP address.
            data = model.model_dump(mode="json", include={name}, by_alias=False, round_trip=True)
            if hasattr(model, "__pydantic_root_model__") and model.__pydantic_root_model__:
                data = {name: data}
            if name not in declared or name not in data:
                raise
            fields[name] = data[name], {"is": "field"}
    data, inner = _members(fields)
    unset = [name for name in fields if name not in model.model_fields_set]
    return data, {"is": "model", "class": classes.name(type(model), fields), **inner, **({"unset": unset} if unset else {})}


def load(data: Any, hint: Hint, classes: Classes) -> Any:
    """Gives plain JSON, with a warning, in place of a class that the process does not have."""
    if hint is None:
        return data
    kind = hint.get("is")
    if kind in _SCALARS:
        value = _SCALARS[kind][2](data)
        return value.astimezone(ZoneInfo(hint["zone"])) if kind == "datetime" and "zone" in hint else value
    if kind == "json":
        return load(json.loads(data), hint["each"], classes)
    if kind == "enum":
        data = load(data, hint.get("each"), classes)
    elif isinstance(data, list):
        data = [load(item, _hint_at(hint, str(i)), classes) for i, item in enumerate(data)]
    elif isinstance(data, dict):
        keys = hint.get("keys", {})
        data = {load(k, _hint_at(keys, k), classes): load(item, _hint_at(hint, k), classes) for k, item in data.items()}
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](data)
    return _load_object(data, hint, classes) if "class" in hint else data


def _hint_at(hint: dict[str, Any], name: str) -> Hint:
    found: Hint = hint["at"].get(name) if "at" in hint else hint.get("each")
    return found


def _load_object(data: Any, hint: dict[str, Any], classes: Classes) -> Any:
    kind = hint["is"]
    cls = classes.find(hint["class"], data if kind in ("dataclass", "model") else ())
    if cls is not None:
        if kind == "enum" and issubclass(cls, Enum):
            return cls(data)
        if kind == "namedtuple" and issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return cls(*data)
        if kind == "dataclass" and dataclasses.is_dataclass(cls):
            return _load_dataclass(cls, data, hint.get("init", False))
        if kind == "model" and hasattr(cls, "model_construct"):
            return _load_model(cls, data, hint)
        if kind == "pydantic" and hasattr(cls, "__get_pydantic_core_schema__"):
            return type_adapter(cls).validate_json(_json.encode(data))
    log.warning("a step's result is given as plain JSON, since this process has no %s %s: import it", kind, hint["class"])
    return data


def _load_dataclass(cls: Any, data: dict[str, Any], derives_attributes: bool) -> Any:
    fields = dataclasses.fields(cls)
    value = object.__new__(cls)
    if derives_attributes:
        try:
            value = cls(**{f.name: data[f.name] for f in fields if f.init and f.name in data})
        except TypeError as error:  # It has an InitVar, or an __init__ of its own.
            log.warning("a step's %s has only its fields, and not what its __init__ adds: %s", cls.__name__, error)
    for field in fields:
        if field.name in data:
            object.__setattr__(value, field.name, data[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
    return value


def _load_model(cls: Any, data: dict[str, Any], hint: dict[str, Any]) -> Any:
    for name, field in cls.model_fields.items():
        if name in data and _hint_at(hint, name) == {"is": "field"}:
            adapter = type_adapter(list[field.rebuild_annotation()], cls.model_config)  # type: ignore[misc]
            data[name] = adapter.validate_json(_json.encode([data[name]]))[0]
    return cls.model_construct(_fields_set=data.keys() - hint.get("unset", ()), **data)
