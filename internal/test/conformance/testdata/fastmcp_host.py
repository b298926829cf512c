"""FastMCP's client adds and refunds, with elicitation and without."""

import asyncio
import os
from typing import Any

import httpx
from fastmcp import Client

URL, KEY = os.environ["TENURE_URL"], os.environ["TENURE_API_KEY"]
ORDER = {"order_id": "A-1", "amount": 12.5}


async def main() -> None:
    asked: list[str] = []

    async def answer(message: str, form: type[Any], *_: object) -> Any:
        asked.append(message)
        return form(approved=True)

    async with Client(f"{URL}/mcp/tools", auth=KEY, elicitation_handler=answer) as client:
        assert "add_v1" in [tool.name for tool in await client.list_tools()]
        assert (await client.call_tool("add_v1", {"a": 1, "b": 2})).content[0].text == "3"
        assert (await client.call_tool("refund_v1", ORDER)).data == {"status": "refunded"}
        assert asked == ["Refund 12.5 to customer 17?"]

    async with Client(f"{URL}/mcp/tools", auth=KEY) as client, httpx.AsyncClient(timeout=None) as person:
        run_id = (await client.call_tool("refund_v1", ORDER)).data["run_id"]
        approval = {"question_id": "approve", "action": "accept", "payload": {"approved": True}}
        await person.post(f"{URL}/v1/runs/{run_id}/answers", json=approval, headers={"Authorization": f"Bearer {KEY}"})
        assert (await client.call_tool("tenure_wait_v1", {"run_id": run_id})).data == {"status": "refunded"}


asyncio.run(main())
