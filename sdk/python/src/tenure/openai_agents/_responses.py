"""A model's answer in the three shapes that it takes: the framework's, a stream's, and the journal's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from agents import ModelResponse, TResponseInputItem, Usage
from agents.items import TResponseStreamEvent
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseOutputItemDoneEvent,
    ResponseTextDeltaEvent,
    ResponseUsage,
)

# The rest of a response repeats the request.
_STORED = {"id", "model", "status", "incomplete_details", "output", "usage"}


def dump(response: Response, history: str | list[TResponseInputItem]) -> dict[str, Any]:
    """Renames the calls whose ids are taken.

    Some endpoints begin each answer with the same id, and the framework would drop the earlier call and its result.
    """
    stored = response.model_dump(mode="json", include=_STORED, exclude_unset=True, by_alias=True, warnings=False)
    taken = set() if isinstance(history, str) else {item.get("call_id") for item in history}
    for item in stored["output"]:
        if item["type"] == "function_call":
            given = item.get("call_id") or "call"
            names = itertools.chain([given], (f"{given}_{n}" for n in itertools.count(2)))
            item["call_id"] = next(name for name in names if name not in taken)
            taken.add(item["call_id"])
    return stored


def load(stored: dict[str, Any]) -> Response:
    """Validates nothing, as OpenAI's client does not."""
    return Response.model_construct(**stored)


def from_framework(answer: ModelResponse) -> Response:
    usage = ResponseUsage.model_construct(**{name: getattr(answer.usage, name) for name in ResponseUsage.model_fields})
    return Response.model_construct(id=answer.response_id, output=answer.output, usage=usage if usage.total_tokens else None)


def to_framework(response: Response) -> ModelResponse:
    counts = {name: getattr(response.usage, name) for name in ResponseUsage.model_fields} if response.usage else {}
    return ModelResponse(output=response.output, usage=Usage(requests=1, **counts), response_id=response.id)


def to_events(response: Response) -> Iterator[TResponseStreamEvent]:
    """Each text comes whole, so that a handler which reads the events sees the same on every pass."""
    numbers = itertools.count()
    for index, item in enumerate(response.output):
        for place, part in enumerate(item.content if item.type == "message" else ()):
            if part.type == "output_text":
                yield ResponseTextDeltaEvent(
                    type="response.output_text.delta",
                    delta=part.text,
                    item_id=item.id or "",
                    output_index=index,
                    content_index=place,
                    logprobs=[],
                    sequence_number=next(numbers),
                )
        yield ResponseOutputItemDoneEvent.model_construct(
            type="response.output_item.done", item=item, output_index=index, sequence_number=next(numbers)
        )
    yield ResponseCompletedEvent.model_construct(type="response.completed", response=response, sequence_number=next(numbers))
