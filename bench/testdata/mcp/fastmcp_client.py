"""Takes a JSON list of [name, URL, tool] and a count. Calls each that often, in turns, and prints the milliseconds by name."""

import asyncio
import json
import os
import sys
import time
from contextlib import AsyncExitStack

from fastmcp import Client


async def main(targets: list[list[str]], calls: int) -> None:
    ms: dict[str, list[float]] = {name: [] for name, _, _ in targets}
    async with AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(Client(url, auth=os.environ["TENURE_API_KEY"])) for name, url, _ in targets
        }
        for _ in range(calls):
            for name, _url, tool in targets:
                await asyncio.sleep(0.05)
                began = time.perf_counter()
                result = await clients[name].call_tool(tool, {"a": 1, "b": 2})
                ms[name].append((time.perf_counter() - began) * 1000)
                assert result.content[0].text == "3"
    print(json.dumps(ms))


asyncio.run(main(json.loads(sys.argv[1]), int(sys.argv[2])))
