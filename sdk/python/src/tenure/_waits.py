"""A wait as the server takes it, and what its outcome means to the handler."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from . import _json, models
from ._errors import RunFailed, WaitTimeout, log
from ._feed import BATCH_BYTES
from ._hints import Hints, Schema
from ._retry import Duration, seconds_of

Form = Mapping[str, Any]
"""Field names and their types, such as {"approved": bool, "note": str | None}, or else a JSON Schema."""

_LONGEST_WAIT = 100 * 365 * 86400.0


@dataclass(frozen=True)
class Question:
    """One of several that ask_all puts at once. Its fields are the arguments of ask."""

    key: str
    message: str
    form: Form
    timeout: Duration | None = None
    others_only: bool = False
    assignee: str | None = None


@dataclass(frozen=True)
class Answer:
    """What came of a question. The payload is None if it was declined or timed out."""

    payload: dict[str, Any] | None
    declined: bool
    timed_out: bool


def wait(key: str, until: Duration | datetime | None, **what: Any) -> list[models.Wait]:
    """Raises TypeError or ValueError for what JSON cannot hold."""
    if isinstance(until, datetime):
        what["until"] = _json.instant(until)
    elif until is not None:
        what["after_seconds"] = min(max(seconds_of(until), 0), _LONGEST_WAIT)
    # A copy, since the wait may be sent after the handler has changed what it passed.
    return [{**json.loads(_json.encode(what)), "key": key}]  # type: ignore[typeddict-item]


def throttle(key: str, name: str, limit: float, per: Duration, cost: float) -> list[models.Wait]:
    if not (limit > 0 and seconds_of(per) > 0 and 0 <= cost <= limit):
        given = f"the throttle {key!r} has limit={limit!r}, per={per!r} and cost={cost!r}"
        raise ValueError(f"{given}: limit and per must be more than 0, and cost from 0 to limit")
    return wait(key, None, throttle={"name": name, "limit": limit, "per_seconds": seconds_of(per), "cost": cost})


def question(asked: Question) -> list[models.Wait]:
    try:
        schema = _form_schema(asked.form)
    except TypeError as error:
        raise TypeError(f"the form of question {asked.key!r}: {error}") from None
    options = _given(others_only=asked.others_only or None, assignee=asked.assignee)
    return wait(asked.key, asked.timeout, question={"message": asked.message, "schema": schema, **options})


def child(key: str, handler: str, run_input: object, version: int | None, timeout: Duration | None) -> list[models.Wait]:
    return wait(key, timeout, child={"handler": handler, "input": _json.plain(run_input), **_given(handler_version=version)})


def children(
    key: str, handler: str, inputs: Iterable[object], concurrency: int | None, version: int | None, timeout: Duration | None
) -> list[models.Wait]:
    """The wait once for each share of the inputs that fits a request."""
    every = [_json.plain(run_input) for run_input in inputs]
    offsets, size = [0], 0
    for place, run_input in enumerate(every):
        size += (own := len(_json.encode(run_input)) + 1)
        if size > BATCH_BYTES and place > offsets[-1]:
            offsets.append(place)
            size = own
    common = {"handler": handler, "count": len(every), **_given(handler_version=version, concurrency=concurrency)}
    shares = zip(offsets, [*offsets[1:], len(every)], strict=True)
    return [wait(key, timeout, children={**common, "offset": start, "inputs": every[start:end]})[0] for start, end in shares]


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _form_schema(form: Form) -> Schema:
    if form.get("type") == "object":
        return dict(form)
    hints = Hints()
    schema = hints.record(form, required=form, closed=False).schema
    for note in hints.ignored:
        log.warning("a form's metadata %r is not understood, and has no effect", note)
    # A form has no null: a field that may be None is one that may be left out.
    for name, field in schema["properties"].items():
        options = field.get("anyOf", [])
        if len(options) == 2 and {"type": "null"} in options:
            options.remove({"type": "null"})
            field.update(field.pop("anyOf")[0])
            schema["required"].remove(name)
    return schema


def in_time(key: str, outcome: dict[str, Any]) -> dict[str, Any]:
    if outcome.get("timed_out"):
        raise WaitTimeout(f"the wait {key!r} timed out")
    return outcome


def answer(outcome: dict[str, Any]) -> Answer:
    return Answer(outcome.get("payload"), outcome.get("declined", False), outcome.get("timed_out", False))


def child_results(outcomes: list[dict[str, Any]], return_exceptions: bool = False) -> list[Any]:
    results = []
    for outcome in outcomes:
        if outcome["status"] == "succeeded":
            results.append(outcome["result"])
        elif return_exceptions:
            results.append(RunFailed(outcome["run_id"], outcome["status"], outcome["error"]))
        else:
            raise RunFailed(outcome["run_id"], outcome["status"], outcome["error"])
    return results
