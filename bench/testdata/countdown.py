"""A handler that does as many steps as its input says."""

from tenure import Context, Worker

worker = Worker(concurrency=32)


@worker.handler
def counter(ctx: Context, steps: int) -> int:
    for i in range(steps):
        ctx.step(f"step-{i}", int, i)
    return steps


worker.run()
