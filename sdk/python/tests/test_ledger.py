POLICY = {
    "algorithm": "fixed_budget_hoeffding_v1",
    "evaluator_id": "admin",
    "evaluation_contract": "tests",
    "qualification_trials": 40,
    "confidence_delta": 0.05,
    "min_improvement": 0.1,
    "min_candidate_utility": 0.5,
    "max_cost_units": 10,
    "max_latency_ms": 1000,
    "max_failure_streak": 3,
}


def win(case):
    return {
        "case_id": f"case-{case}",
        "evidence_ref": f"log-{case}",
        "phase": "Qualification",
        "policy_id": "policy",
        "context_id": "context",
        "baseline_revision": "base",
        "status": "complete",
        "baseline_utility": 0,
        "candidate_utility": 1,
        "candidate_cost_units": 1,
        "candidate_latency_ms": 1,
    }


def test_procedure_is_proposed_evaluated_and_selected(client):
    scope = {"policy_id": "policy", "context_id": "context"}
    policy = client.register_policy(id="policy", **POLICY)
    context = client.register_context(id="context", task="triage", baseline_revision="base", evaluation_contract="tests")
    assert (client.get_policy(id="policy"), client.get_context(id="context")) == (policy, context)
    client.propose_procedure(id="a/b", instructions="Read the log first.", source_refs=["notes"], **scope)
    assert client.select_procedure(**scope)["type"] == "baseline"

    receipt = client.admit_evaluation(procedure_id="a/b", submission=win(0))
    assert client.get_admission(procedure_id="a/b", case_id="case-0") == receipt
    client.admit_evaluations(procedure_id="a/b", submissions=[win(case) for case in range(1, 40)])
    assert len(client.query_admissions_all(procedure_id="a/b", limit=15)) == 40

    procedure = client.get_procedure(id="a/b")
    assert procedure["state"] == "Active"
    assert [item["id"] for item in client.query_procedures()["items"]] == ["a/b"]
    assert client.select_procedure(**scope)["procedure"] == procedure
    assert client.suspend_procedure(id="a/b", reason="It leaks.")["state"] == "Suspended"
    assert client.verify_procedure(procedure_id="a/b")["ok"]


def test_experiment_gathers_the_evidence(client, worker, serve):
    @worker.handler
    def agent(ctx, case_id, input, arm, baseline_revision, instructions):
        return {"utility": input if instructions else 0, "cost_units": 1, "latency_ms": 1}

    serve(worker, "agent")
    client.register_policy(id="policy", **POLICY)
    client.register_context(id="context", task="triage", baseline_revision="base", evaluation_contract="tests")
    client.propose_procedure(id="p", instructions="Be brief.", source_refs=["notes"], policy_id="policy", context_id="context")
    run = client.start_experiment(procedure_id="p", handler="agent", cases=[{"id": "a", "input": 1}, {"id": "b", "input": 0.5}])
    result = client.wait_for_result(run["id"])
    assert (result["cases_used"], result["procedure"]["mean_improvement"]) == (2, 0.75)
    assert len(client.list_runs_all(parent_id=run["id"])) == 4
