"""Moves a file as an object, up and down, as an ingested artifact, and as a run's artifact."""

import asyncio
import hashlib
import sys
from pathlib import Path

from tenure import AsyncContext, Client, Context, Worker
from tenure.aio import AsyncClient

kind, path = sys.argv[1], Path(sys.argv[2])
digest = hashlib.sha256()
worker = Worker()


async def transfer_async() -> None:
    async with AsyncClient() as client:
        print((await client.put_object("files", path, key="large"))["sha256"])
        async for chunk in await client.get_object("files", key="large"):
            digest.update(chunk)
        run = await client.ingest_record_artifact("files", path, id="ingested")
        print((await client.wait_for_result(run["id"]))["sha256"])


async def save_async(ctx: AsyncContext) -> None:
    print((await ctx.save_artifact("large", path))["sha256"])
    worker.stop()


def transfer() -> None:
    with Client() as client:
        print(client.put_object("files", path, key="large")["sha256"])
        for chunk in client.get_object("files", key="large"):
            digest.update(chunk)
        run = client.ingest_record_artifact("files", path, id="ingested")
        print(client.wait_for_result(run["id"])["sha256"])


def save(ctx: Context) -> None:
    print(ctx.save_artifact("large", path)["sha256"])
    worker.stop()


if kind == "async":
    asyncio.run(transfer_async())
    worker.handler(name="save")(save_async)
else:
    transfer()
    worker.handler(name="save")(save)
worker.run()
print(digest.hexdigest(), Path("/proc/self/status").read_text())
