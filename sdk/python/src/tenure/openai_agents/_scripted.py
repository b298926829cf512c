"""A model for unit tests."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from agents import Model, ModelResponse, TResponseInputItem
from agents.items import TResponseStreamEvent
from openai.types.responses import Response

from .._errors import PermanentError
from . import _responses

Reply = str | Sequence[tuple[str, Mapping[str, Any]]] | Exception


class ScriptedModel(Model):
    """Gives its replies in turn. Each is a text, a list of (tool, arguments) to call at once, or an exception to raise."""

    def __init__(self, *replies: Reply) -> None:
        self._replies = replies
        self.inputs: list[str | list[TResponseInputItem]] = []
        """What each call was given."""

    async def get_response(
        self, system_instructions: str | None, input: str | list[TResponseInputItem], *args: Any, **kwargs: Any
    ) -> ModelResponse:
        return _responses.to_framework(self._next(input))

    async def stream_response(
        self, system_instructions: str | None, input: str | list[TResponseInputItem], *args: Any, **kwargs: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        for event in _responses.to_events(self._next(input)):
            yield event

    def _next(self, input: str | list[TResponseInputItem]) -> Response:
        self.inputs.append(input)
        if (count := len(self.inputs)) > len(self._replies):
            raise PermanentError("script_ended", f"the model has {len(self._replies)} replies, and this is call {count}")
        reply = self._replies[count - 1]
        if isinstance(reply, Exception):
            raise reply
        output: list[dict[str, Any]]
        if isinstance(reply, str):
            content = [{"type": "output_text", "text": reply, "annotations": []}]
            output = [{"type": "message", "id": f"msg_{count}", "role": "assistant", "status": "completed", "content": content}]
        else:
            output = [
                {"type": "function_call", "call_id": f"call_{count}_{n}", "name": name, "arguments": json.dumps(arguments)}
                for n, (name, arguments) in enumerate(reply, 1)
            ]
        return _responses.load({"id": f"resp_{count}", "output": output})
