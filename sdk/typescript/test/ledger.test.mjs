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

test("a procedure is proposed, evaluated and selected", async () => {
  const client = await newClient();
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
  assert.ok((await client.verifyProcedure({ procedure_id: id })).ok);
});
