import assert from "node:assert/strict";
import { test } from "node:test";
import { newClient } from "./kit.mjs";

const order = { type: "order", id: "a/1" };

test("a change is committed, delivered and restored", async () => {
  const client = await newClient();
  const documents = [{ ...order, data: { total: 7 }, indexes: { total: 7 }, if_absent: true }];
  const receipt = await client.commitTransaction({
    documents,
    fences: [{ name: "invoice", value: "1", owner: "a/1" }],
    outbox: [{ topic: "orders", key: "a/1", payload: "placed", max_attempts: 1 }],
  });
  await assert.rejects(client.commitTransaction({ documents }), { status: 412 });
  const stored = await client.getDocument(order);
  assert.deepEqual(stored.data, { total: 7 });
  assert.deepEqual(await client.queryDocumentsAll({ range: { index: "total", gte: 7 } }), [stored]);
  assert.deepEqual(await client.listDocumentRevisionsAll(order), [stored]);

  const lease = async () => {
    const [{ id, lease_token }] = (await client.leaseOutboxEvents({ topic: "orders" })).items;
    assert.equal(id, receipt.outbox[0].id);
    return { id, lease_token };
  };
  const held = await lease();
  assert.equal((await client.renewOutboxEvent({ ...held, lease_seconds: 60 })).state, "leased");
  await client.nackOutboxEvent({ ...held, error: "no route" });
  assert.equal((await client.queryOutboxEvents({ state: "dead" })).items[0].last_error, "no route");
  await client.replayOutboxEvent({ id: held.id });
  assert.equal((await client.ackOutboxEvent(await lease())).state, "delivered");

  const exported = await (await client.exportCanonical()).blob();
  assert.equal((await client.restoreCanonical(exported, { namespace: "copy" })).events, 1);
  assert.deepEqual(await client.getDocument({ ...order, namespace: "copy" }), stored);
});
