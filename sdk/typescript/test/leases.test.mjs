import assert from "node:assert/strict";
import { test } from "node:test";
import { newClient } from "./kit.mjs";

test("a handler is registered, read and deleted", async () => {
  const client = await newClient();
  await client.registerHandler("manual", { version: 2, description: "By hand." });
  assert.equal((await client.getHandler("manual")).version, 2);
  assert.ok((await client.listHandlers()).items.some((handler) => handler.name === "manual"));
  assert.deepEqual((await client.deleteHandler("manual", { version: 2 })).versions, [2]);
});

test("a run is worked on with bare leases", async () => {
  const client = await newClient();
  const lease = async () => ({ lease_token: (await client.acquireLease({ handler: "manual", wait_seconds: 60 })).lease_token });
  await client.registerHandler("manual", { retry: { initial_seconds: 0.01 } });
  assert.equal(await client.acquireLease({ handler: "manual" }), null);
  const { id } = await client.startRun({ handler: "manual" });

  const held = await lease();
  assert.deepEqual(await client.heartbeatLease({ ...held, progress: { fraction: 0.5 } }), { cancel_requested: false });
  await client.saveCheckpoint({ ...held, key: "one", value: [1] });
  assert.deepEqual((await client.readCheckpoint({ ...held, key: "one" })).value, [1]);
  assert.equal((await client.releaseLease(held)).status, "queued");
  await assert.rejects(client.heartbeatLease(held), { code: "lease_lost" });

  assert.equal((await client.failLease({ ...(await lease()), error: { message: "not yet" } })).status, "queued");
  assert.equal((await client.suspendLease({ ...(await lease()), waits: [{ key: "go", event: "go" }] })).status, "waiting");
  await client.raiseExecutionEvent(id, { name: "go" });
  await client.completeLease({ ...(await lease()), result: "done" });
  assert.equal(await client.waitForResult(id), "done");
});

test("a poll names several handlers", async () => {
  const client = await newClient();
  await client.registerHandler("manual");
  const { id, priority } = await client.startRun({ handler: "manual", priority: 1 });
  assert.equal(priority, 1);
  const handlers = ["manual", "missing"].map((handler) => ({ handler, handler_version: 1, slots: 2 }));
  const { leases, unknown } = await client.pollLeases({ handlers, wait_seconds: 60 });
  assert.deepEqual([leases.map((lease) => lease.run_id), unknown], [[id], [handlers[1]]]);
});
