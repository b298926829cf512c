import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const info = { name: "test", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TENURE_API_KEY}` } } };

test("the current client completes, answers and cancels tasks", async (t) => {
  const tasks = new TasksClientExtension();
  const client = new Client(info, {
    versionNegotiation: { mode: "auto" },
    capabilities: { elicitation: { form: {} } },
    extensions: [tasks],
  });
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", process.env.TENURE_URL), options));
  t.after(() => client.close());
  // From here on the client checks results against their schemas, and mirrors the namespace in a header.
  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === "countdown_v1"));
  const start = async (name, input) => (await tasks.callTool({ name, arguments: input })).task.taskId;

  const counted = await tasks.waitFor(await start("countdown_v1", { steps: 2 }));
  assert.deepEqual(counted.result.structuredContent, { steps: 2 });

  const asking = await start("approval_v1", { message: "Ship it?" });
  const approved = await tasks.waitFor(asking, {
    onUpdate: async (task) => {
      if (task.status !== "input_required") return;
      assert.equal(task.inputRequests.approve.params.message, "Ship it?");
      await tasks.update(asking, { approve: { action: "accept", content: { approved: true } } });
    },
  });
  assert.deepEqual(approved.result.structuredContent, { approved: true });

  const long = await start("countdown_v1", { steps: 1000, step_ms: 100 });
  await tasks.cancel(long);
  assert.equal((await tasks.waitFor(long)).status, "cancelled");

  const listed = await client.callTool({ name: "tenure_list_runs_v1", arguments: { namespace: "default" } });
  assert.equal(listed.structuredContent.items[0].id, long);
  const read = await client.callTool({ name: "tenure_get_run_v1", arguments: { run_id: asking } });
  assert.equal(read.structuredContent.status, "succeeded");
  const refused = await client.callTool({ name: "tenure_get_run_v1", arguments: { run_id: "none" } });
  assert.deepEqual([refused.isError, refused.structuredContent.code], [true, "not_found"]);
});

test("a legacy client lists tools and follows a run to its result", async (t) => {
  const client = new LegacyClient(info);
  await client.connect(new LegacyTransport(new URL("/mcp/legacy", process.env.TENURE_URL), options));
  t.after(() => client.close());
  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === "countdown_v1"));
  const started = await client.callTool({ name: "countdown_v1", arguments: { steps: 2 } });
  const ended = await client.callTool({
    name: "tenure_get_run_v1",
    arguments: { run_id: started.structuredContent.id, wait_seconds: 30 },
  });
  assert.deepEqual(ended.structuredContent.result, { steps: 2 });
});
