"""The scenario of sdk/workers_test.go. A step notes its key in DIR/effects, and stays while DIR/hold-KEY exists.

IDLE_HANDLERS adds that many handlers that do nothing.
"""

import os
import time
from pathlib import Path

from tenure import Context, Worker

worker = Worker(concurrency=2)


@worker.handler(mcp=True, lease_seconds=3, initial_backoff=0.01)
def scenario(ctx: Context, dir: str) -> dict[str, str]:
    def work(key: str) -> str:
        with Path(dir, "effects").open("a") as effects:
            print(key, file=effects)
        while Path(dir, "hold-" + key).exists():
            time.sleep(0.01)
        return key

    done = [ctx.step(key, work, key) for key in "ab"]
    answer = ctx.ask("name", "Who is it for?", {"name": str}) or {}
    done += [ctx.step(key, work, key) for key in "cde"]
    return {"done": "".join(done), "name": answer["name"], "traceparent": ctx.traceparent}


for i in range(int(os.environ.get("IDLE_HANDLERS", "0"))):
    worker.handler(name=f"idle-{i}")(lambda ctx: None)
worker.run()
