"""The Python twin of the handler in worker_test.go."""

import os
import secrets
import time

from tenure import Worker

worker = Worker()
journal = os.open(os.environ["CHAOS_JOURNAL"], os.O_WRONLY | os.O_APPEND)


@worker.handler(mcp=True, lease_seconds=2, max_attempts=1000, initial_backoff=0.1, max_backoff=0.5)
def job(ctx, key, steps, events, ask):
    def work(step):
        os.write(journal, f"begin {key}/{step} {os.getpid()}\n".encode())
        time.sleep(0.15)
        return secrets.token_hex(8)

    values = []
    for step in range(steps):
        values.append(ctx.step(f"step-{step}", lambda step=step: work(step)))
        os.write(journal, f"done {key}/{step} {values[-1]}\n".encode())
    seen = [ctx.wait_for_event(f"event-{i}", "number") for i in range(events)]
    answer = ctx.ask("question", "Which?", {"key": str})["key"] if ask else ""
    return {"steps": values, "events": seen, "answer": answer}


worker.run()
