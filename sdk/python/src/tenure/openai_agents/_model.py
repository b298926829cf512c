"""A model whose calls are steps."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import replace
from typing import Any

from agents import (
    Model,
    ModelBehaviorError,
    ModelResponse,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    OpenAIResponsesWSModel,
    Tool,
    TResponseInputItem,
)
from agents.items import TResponseStreamEvent
from openai.types.responses import Response

from .._errors import log
from . import _keys, _model_errors, _responses, _tools, _usage
from ._options import Options


class DurableModel(Model):
    def __init__(self, model: Model | str | None, options: Options) -> None:
        self._model, self._options = model, options
        self.calls = 0

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return _responses.to_framework(await self._step(False, *args, **kwargs))

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[TResponseStreamEvent]:
        for event in _responses.to_events(await self._step(True, *args, **kwargs)):
            yield event

    async def _step(
        self,
        streamed: bool,
        system_instructions: str | None,
        input: str | list[TResponseInputItem],
        model_settings: ModelSettings,
        tools: list[Tool],
        *args: Any,
        **kwargs: Any,
    ) -> Response:
        steps = self._options.steps
        key, durable_tools = _keys.next_model_key(steps.current, self._options.key), _tools.durable_of(tools)
        self.calls += 1
        if model_settings.include_usage is None:  # The framework asks only OpenAI's own endpoint for a stream's usage.
            model_settings = replace(model_settings, include_usage=True)

        async def call() -> dict[str, Any]:
            try:
                response = await self._call(system_instructions, input, model_settings, tools, *args, **kwargs)
            except Exception as error:
                if (other := _model_errors.for_retry(error)) is None:
                    raise
                raise other from error
            return _responses.dump(response, input)

        with steps.unwinding(streamed):
            response = _responses.load(await steps.run(key, call, self._options.model_retry))
        for tool in durable_tools:
            tool.expect(key, response, streamed)
        return response

    async def _call(self, *args: Any, **kwargs: Any) -> Response:
        given, stream = self._model, self._options.stream
        model = _without_retries(given if isinstance(given, Model) else self._options.model_provider.get_model(given))
        # A sub-agent's text is for the agent that called it, and no part of the answer.
        is_written = stream is not None and not (stream == "text" and _keys.is_inside_tool_call())
        has_written = False

        def write(text: str) -> None:
            nonlocal has_written
            if text and stream is not None and is_written:
                has_written = True
                self._options.steps.ctx.write(text, stream)

        response = await _read_stream(lambda: model.stream_response(*args, **kwargs), write) if stream is not None else None
        if response is None:
            response = _responses.from_framework(await model.get_response(*args, **kwargs))
        self._record_usage(model, response)
        if response.status == "failed":
            raise _model_errors.of_failed(response)
        if not has_written:
            write(response.output_text)
        return response

    def _record_usage(self, model: Model, response: Response) -> None:
        if response.usage is None:
            return
        prices = self._options.prices
        names = [name for name in (self._model, getattr(model, "model", None), response.model) if isinstance(name, str)]
        price = next((prices[name] for name in names if name in prices), None)
        if prices and price is None:
            log.warning("prices has none for the model %r, so its calls add no usd", names[0] if names else type(model).__name__)
        self._options.steps.ctx.usage(**_usage.amounts(response.usage, price))


async def _read_stream(begin: Callable[[], AsyncIterator[TResponseStreamEvent]], write: Callable[[str], None]) -> Response | None:
    """Gives None if the model cannot stream."""
    events, response, problem = None, None, "it broke off"
    try:
        async for event in (events := begin()):
            if event.type == "response.output_text.delta":
                write(event.delta)
            elif event.type == "response.completed" or event.type == "response.incomplete" or event.type == "response.failed":
                response = event.response
            elif event.type == "error":
                problem = event.message
    except NotImplementedError:
        return None
    finally:
        if isinstance(events, AsyncGenerator):
            await events.aclose()
    if response is None:
        raise ModelBehaviorError(f"the model's stream gave no response: {problem}")
    return response


def _without_retries(model: Model) -> Model:
    """OpenAI's client would make three requests in each try of the step. Its websocket makes one, and must not be copied."""
    if isinstance(model, OpenAIChatCompletionsModel | OpenAIResponsesModel) and not isinstance(model, OpenAIResponsesWSModel):
        client, model = model._get_client(), copy.copy(model)
        model._client = client.with_options(max_retries=0)
    return model
