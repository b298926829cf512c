"""The handlers of bench/journal_test.go."""

import asyncio

from tenure import AsyncContext, Context, Worker

worker = Worker(concurrency=16)


@worker.handler
def agent(ctx: Context, steps: int, size: int, every: int) -> None:
    for i in range(1, steps + 1):
        ctx.step(f"step-{i}", lambda: "x" * size)
        if i % every == 0:
            ctx.ask(f"ask-{i}", "Go on?", {"ok": bool})


@worker.handler
def part(ctx: Context, n: int, /) -> int:
    return n


@worker.handler
def fan_out(ctx: Context, n: int, /) -> int:
    return len(ctx.children("parts", "part", range(n)))


@worker.handler
async def gather(ctx: AsyncContext, n: int, /) -> int:
    return len(await asyncio.gather(*(ctx.child(f"part-{i}", "part", i) for i in range(n))))


worker.run()
