"""The whole loop: propose a prompt, test it, serve it, watch it, and fall back when it decays.

Run it beside `tenure dev`. It needs no model and no network: the agent is simulated.
"""

import random
import threading
import time
from typing import Literal

from tenure import Client, Context, Worker

client = Client()
worker = Worker(concurrency=16)


def simulated_agent(ticket: str, instructions: str | None) -> bool:
    """Stands in for a model, and says whether it chose the right queue.

    The new instructions help with letters. They do harm with chats, which come later.
    """
    chance = 0.55 if instructions is None else 0.15 if ticket.startswith("chat") else 0.9
    return random.Random(f"{ticket} {instructions}").random() < chance


@worker.handler
def score_triage(
    ctx: Context, case_id: str, input: str, arm: str, baseline_revision: str, instructions: str | None
) -> dict[str, float]:
    """Run one arm of one case, and score it."""
    right = ctx.step("agent", simulated_agent, input, instructions)
    return {"utility": float(right), "cost_units": 0.002}


def propose() -> str:
    client.register_policy(
        id="simulated-policy",
        algorithm="anytime_betting_v1",
        evaluator_id=client.whoami()["subject"],
        evaluation_contract="right-queue",
        qualification_trials=500,
        confidence_delta=0.05,
        min_improvement=0,
        min_candidate_utility=0.6,
        max_cost_units=0.01,
        max_latency_ms=60_000,
        max_failure_streak=5,
    )
    client.register_context(
        id="simulated", task="Route a ticket", baseline_revision="triage-v1", evaluation_contract="right-queue"
    )
    return client.propose_procedure(
        id=f"quote-the-request-{time.time():.0f}",  # A verdict is final, so each run of this file needs a new id.
        policy_id="simulated-policy",
        context_id="simulated",
        instructions="Quote the customer's request, and choose the queue that can grant it.",
        source_refs=["tuning-tickets"],
    )["id"]


def experiment(procedure_id: str, phase: Literal["Qualification", "Monitoring"], kind: str, count: int) -> None:
    run = client.start_experiment(
        procedure_id=procedure_id,
        handler="score_triage",
        phase=phase,
        cases=[{"id": f"{kind}-{n}", "input": f"{kind} {n}"} for n in range(count)],
    )
    result = client.wait_for_result(run["id"])
    print(
        f"{phase} on {count} {kind}s: {result['procedure']['state']} after {result['cases_used']}, {result['cases_saved']} saved"
    )


def serve(ticket: str) -> None:
    """The serving code asks the ledger what to run, and knows nothing of experiments."""
    chosen = client.select_procedure(policy_id="simulated-policy", context_id="simulated")
    instructions = chosen["procedure"]["instructions"] if chosen["type"] == "procedure" else None
    simulated_agent(ticket, instructions)
    print("Serving", "the new instructions" if instructions else f"the baseline, {chosen['baseline_revision']}")


# In production the worker is a process of its own.
working = threading.Thread(target=worker.run)
working.start()
try:
    while working.is_alive() and all(handler["name"] != "score_triage" for handler in client.list_handlers_iter()):
        time.sleep(0.1)
    procedure_id = propose()
    serve("letter from today")
    experiment(procedure_id, "Qualification", "letter", 500)
    serve("letter from today")
    experiment(procedure_id, "Monitoring", "chat", 200)
    serve("chat from today")
finally:
    worker.stop()
    working.join()
