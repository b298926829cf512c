"""The work of the built-in handler countdown, in a Python worker."""

from tenure import Context, Worker

worker = Worker(concurrency=16)


@worker.handler
def counter(ctx: Context, steps: int) -> dict[str, int]:
    for i in range(1, steps + 1):
        ctx.step(f"step-{i}", int, steps - i)
        ctx.progress(i / steps, f"step {i} of {steps}")
    return {"steps": steps}


worker.run()
