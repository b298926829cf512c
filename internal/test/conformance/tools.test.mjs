import assert from "node:assert/strict";
import { test } from "node:test";
import { aiSDK, client, clientWithTasks, sdk } from "./hosts.mjs";

const hosts = {
  "sdk 1.32": sdk,
  "client 2.6": client,
  "client 2.6 with negotiation": (options) => client({ ...options, negotiate: true }),
  "client 2.6 with tasks": clientWithTasks,
  "ai sdk": aiSDK,
  "ai sdk without discovery": (options) => aiSDK({ ...options, protocolVersionDiscovery: false }),
};
const order = { order_id: "A-1", amount: 12.5 };

async function open(t, connect, options) {
  const host = await connect(options);
  t.after(() => host.close());
  return host;
}

for (const [name, connect] of Object.entries(hosts)) {
  test(`${name} adds, and is asked in the call that refunds`, async (t) => {
    const asked = [];
    const answer = ({ message }) => {
      asked.push(message);
      return { action: "accept", content: { approved: true } };
    };
    const host = await open(t, connect, { answer });
    assert.ok((await host.list()).tools.some((tool) => tool.name === "add_v1"));
    let sum = await host.call("add_v1", { a: 1, b: 2 });
    // On a busy machine a run may take longer than the second that a host with tasks waits.
    for (let tries = 0; sum.wasTask && tries < 100; tries++) sum = await host.call("add_v1", { a: 1, b: 2 });
    assert.deepEqual([sum.content[0].text, sum.wasTask], ["3", undefined]);
    assert.deepEqual((await host.call("refund_v1", order)).structuredContent, { status: "refunded" });
    assert.deepEqual(asked, ["Refund 12.5 to customer 17?"]);
  });

  test(`${name} is given a valid form for any question, and again after a typo`, async (t) => {
    const id = "123e4567-e89b-42d3-a456-426614174000";
    const entered = connect === clientWithTasks ? [] : ["a typo"];
    const answer = ({ requestedSchema: { properties } }) => ({
      action: "accept",
      content: properties.sizes ? { id: entered.pop() ?? id, sizes: [properties.sizes.items.enum[1]] } : {},
    });
    const host = await open(t, connect, { answer });
    assert.deepEqual((await host.call("zod_questions_v1", {})).structuredContent, { id, sizes: [2] });
  });

  if (connect === clientWithTasks) continue;
  test(`${name} finishes the refund without elicitation, once a person has answered`, async (t) => {
    const host = await open(t, connect);
    const { isError, structuredContent: waiting } = await host.call("refund_v1", order);
    assert.ok(!isError);
    assert.equal(waiting.url, `${process.env.TENURE_URL}/ui/runs/${waiting.run_id}/questions`);
    const answered = await fetch(`${process.env.TENURE_URL}/v1/runs/${waiting.run_id}/answers`, {
      method: "POST",
      headers: { Authorization: `Bearer ${process.env.TENURE_API_KEY}` },
      body: JSON.stringify({ question_id: waiting.questions[0].question_id, action: "accept", payload: { approved: true } }),
    });
    assert.equal(answered.status, 202);
    assert.deepEqual((await host.call(waiting.next_tool, { run_id: waiting.run_id })).structuredContent, { status: "refunded" });
  });
}

test("a key without run_answer is not asked, and its reply is refused", async (t) => {
  const host = await open(t, sdk, { key: process.env.START_ONLY_KEY, answer: () => assert.fail("it was asked") });
  const { run_id } = (await host.call("approval_v1", { message: "Ship it?" })).structuredContent;
  const result = { action: "accept", content: { approved: true } };
  await assert.rejects(host.send({ jsonrpc: "2.0", id: `${run_id}/made-up/approve`, result }), /run_answer/);
  assert.equal((await host.call("tenure_wait_v1", { run_id })).structuredContent.questions[0].question_id, "approve");
});

test("an aborted call cancels its run", async (t) => {
  const abort = new AbortController();
  let run_id;
  const answer = ({ _meta }) => {
    run_id = _meta["tenure/run-id"];
    abort.abort();
    return new Promise(() => {});
  };
  const host = await open(t, sdk, { answer });
  await assert.rejects(host.call("approval_v1", { message: "Ship it?" }, { signal: abort.signal }));
  assert.equal((await host.call("tenure_wait_v1", { run_id })).structuredContent.code, "cancelled");
});

test("every endpoint's list opens in a client, and its awkward tools can be called", async (t) => {
  for (const [connect, path] of [
    [sdk, "/mcp/legacy"],
    [sdk, "/mcp/tools"],
    [clientWithTasks, "/mcp"],
  ]) {
    const { tools } = await (await open(t, connect, { path })).list();
    assert.ok(tools.some((tool) => tool.name === "go_any_v1"));
  }
  const host = await open(t, sdk);
  const tree = { name: "a", children: [{ name: "b", children: [] }] };
  for (const [name, input] of [
    ["go_any_v1", { value: [1, { a: null }], labels: { a: 1 } }],
    ["pydantic_tree_v1", tree],
    ["pydantic_union_v1", { kind: "card", number: "4242" }],
    ["zod_tree_v1", tree],
    ["zod_union_v1", { kind: "cash" }],
  ]) {
    assert.deepEqual((await host.call(name, input)).structuredContent, input, name);
  }
  assert.ok((await host.call("zod_union_v1", { kind: "card" })).isError);
});
