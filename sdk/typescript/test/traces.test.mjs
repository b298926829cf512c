import assert from "node:assert/strict";
import { test } from "node:test";
import { newClient } from "./kit.mjs";

test("a mutation leaves a trace", async () => {
  const client = await newClient();
  const run = await client.startRun({ handler: "echo", input: 1 });
  const [trace] = await client.listTracesAll({ run_id: run.id });
  assert.deepEqual([trace.operation, trace.outcome], ["start_run", "ok"]);
  assert.deepEqual(await client.getTrace(trace.id), trace);
  assert.deepEqual((await client.summarizeTraces()).operations[0].outcomes, { ok: 1 });
  assert.deepEqual(await (await client.exportTraces()).json(), trace);
});
