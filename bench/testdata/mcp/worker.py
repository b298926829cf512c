"""A tool of one durable step."""

from tenure import Context, Worker

worker = Worker()


@worker.handler(mcp=True)
def add(ctx: Context, a: int, b: int) -> int:
    return ctx.step("add", lambda: a + b)


worker.run()
