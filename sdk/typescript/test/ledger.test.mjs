import assert from "node:assert/strict";
import { test } from "node:test";
import { newClient } from "./kit.mjs";

const scope = { policy_id: "policy", context_id: "context" };

const win = (n) => ({
  ...scope,
  case_id: `case-${n}`,
  evidence_ref: `log-${n}`,
  phase: "Qualification",
  baseline_revision: "base",
  status: "complete",
  baseline_utility: 0,
  candidate_utility: 1,
  candidate_cost_units: 1,
  candidate_latency_ms: 1,
});

async function register(client) {
  const policy = await client.registerPolicy({
    id: "policy",
    algorithm: "fixed_budget_hoeffding_v1",
    evaluator_id: "admin",
    evaluation_contract: "tests",
    qualification_trials: 40,
    confidence_delta: 0.05,
    min_improvement: 0.1,
    min_candidate_utility: 0.5,
    max_cost_units: 10,
    max_latency_ms: 1000,
    max_failure_streak: 3,
  });
  const context = await client.registerContext({
    id: "context",
    task: "triage",
    baseline_revision: "base",
    evaluation_contract: "tests",
  });
  return { policy, context };
}

test("a procedure is proposed, evaluated and selected", async () => {
  const client = await newClient();
  const { policy, context } = await register(client);
  assert.deepEqual([await client.getPolicy({ id: "policy" }), await client.getContext({ id: "context" })], [policy, context]);
  const { id } = await client.proposeProcedure({
    ...scope,
    id: "a/b",
    instructions: "Read the log first.",
    source_refs: ["notes"],
  });
  assert.equal((await client.selectProcedure(scope)).type, "baseline");

  const receipt = await client.admitEvaluation({ procedure_id: id, submission: win(0) });
  assert.deepEqual(await client.getAdmission({ procedure_id: id, case_id: "case-0" }), receipt);
  await client.admitEvaluations({ procedure_id: id, submissions: Array.from({ length: 39 }, (_, n) => win(n + 1)) });
  assert.equal((await client.queryAdmissionsAll({ procedure_id: id, limit: 15 })).length, 40);

  const procedure = await client.getProcedure({ id });
  assert.equal(procedure.state, "Active");
  assert.equal((await client.queryProcedures()).items[0].id, id);
  assert.deepEqual((await client.selectProcedure(scope)).procedure, procedure);
  assert.equal((await client.suspendProcedure({ id, reason: "It leaks." })).state, "Suspended");
  assert.ok((await client.verifyProcedure({ procedure_id: id })).ok);
});

test("an experiment gathers the evidence", async () => {
  const client = await newClient();
  await register(client);
  await client.proposeProcedure({ ...scope, id: "p", instructions: "Be brief.", source_refs: ["notes"] });
  await client.registerHandler("agent");
  const { id } = await client.startExperiment({ procedure_id: "p", handler: "agent", cases: [{ id: "a", input: 0.5 }] });
  for (let arms = 0; arms < 2; arms++) {
    const { lease_token, input } = await client.acquireLease({ handler: "agent", wait_seconds: 60 });
    const result = { utility: input.instructions ? input.input : 0, cost_units: 1, latency_ms: 1 };
    await client.completeLease({ lease_token, result });
  }
  const { cases_used, procedure } = await client.waitForResult(id);
  assert.deepEqual([cases_used, procedure.mean_improvement], [1, 0.5]);
});
