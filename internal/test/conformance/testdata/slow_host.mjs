// Calls a run of 70 seconds with the default timeout, and goes on as a model is told to.
import assert from "node:assert/strict";
import { client, sdk } from "../hosts.mjs";

async function follow(host) {
  let reports = 0;
  let result = await host.call("slow_v1", {}, { onprogress: () => reports++ });
  assert.ok(reports > 0 && !result.isError);
  assert.equal(result.structuredContent.next_tool, "tenure_wait_v1");
  while (result.structuredContent.next_tool) {
    result = await host.call("tenure_wait_v1", { run_id: result.structuredContent.run_id });
  }
  assert.deepEqual(result.structuredContent, { slept: 70 });
  return result;
}

async function poll(host) {
  let run = (await host.call("slow_v1", {})).structuredContent;
  while (!run.ended_at) run = (await host.call("tenure_get_run_v1", { run_id: run.id, wait_seconds: 60 })).structuredContent;
  assert.deepEqual(run.result, { slept: 70 });
}

const hosts = [await sdk(), await client({ negotiate: true }), await sdk({ path: "/mcp/legacy" })];
await Promise.all([follow(hosts[0]), follow(hosts[1]), poll(hosts[2])]);
await Promise.all(hosts.map((host) => host.close()));
