"""The model of support.py: an OpenAI-compatible endpoint, or a scripted stand-in if none is set."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx
from agents import OpenAIChatCompletionsModel, set_tracing_disabled
from openai import AsyncOpenAI


def chosen_model() -> OpenAIChatCompletionsModel:
    # The framework would send traces to OpenAI, whatever the endpoint, and again on each replay.
    set_tracing_disabled(True)
    url, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    if url or key:
        client = AsyncOpenAI(base_url=url or "https://api.openai.com/v1", api_key=key or "none")
    else:
        print("OPENAI_BASE_URL and OPENAI_API_KEY are not set, so the model is a scripted stand-in.", flush=True)
        in_process = httpx.AsyncClient(transport=httpx.MockTransport(_respond))
        client = AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=in_process)
    return OpenAIChatCompletionsModel(os.environ.get("OPENAI_MODEL") or "gpt-4.1", client)


def _respond(request: httpx.Request) -> httpx.Response:
    async def events() -> AsyncIterator[bytes]:
        async for delta in _deltas(json.loads(request.content)["messages"]):
            yield f"data: {json.dumps({'id': 'stand-in', 'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode()
        yield b"data: [DONE]\n\n"

    return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=events())


async def _deltas(messages: list[dict[str, Any]]) -> AsyncIterator[dict[str, Any]]:
    """Calls a tool for each order id in the last message, or else answers from what the tools said."""
    last = max(i for i, message in enumerate(messages) if message["role"] == "user")
    said = str(messages[last]["content"])
    results = [message["content"] for message in messages[last:] if message["role"] == "tool"]
    orders = dict.fromkeys(re.findall(r"\b[A-Z]-\d+\b", said.upper()))
    if orders and not results:
        tool = "refund" if "refund" in said.lower() else "look_up_order"
        for i, order_id in enumerate(orders):
            function = {"name": tool, "arguments": json.dumps({"order_id": order_id})}
            yield {"tool_calls": [{"index": i, "id": f"call_{i}", "type": "function", "function": function}]}
        return
    answer = " ".join(re.sub(r".*Error: (.*)", r"There is \1.", result) for result in results)
    for word in (answer or "Which order is it? I know A-1 and A-2.").split():
        await asyncio.sleep(0.05)
        yield {"content": word + " "}
