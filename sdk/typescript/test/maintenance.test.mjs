import assert from "node:assert/strict";
import { test } from "node:test";
import { newClient } from "./kit.mjs";

test("pruning is a dry run until told", async () => {
  const client = await newClient();
  const commits = async () => (await client.listTracesAll({ operation: "commit_transaction" })).length;
  await client.commitTransaction({ fences: [{ name: "email", value: "a@example.com", owner: "a" }] });
  assert.equal((await client.prune({ older_than_seconds: 0 })).traces, 1);
  assert.equal(await commits(), 1);
  assert.equal((await client.prune({ older_than_seconds: 0, kinds: ["traces"], dry_run: false })).traces, 2);
  assert.equal(await commits(), 0);
  assert.deepEqual(await client.reconcile(), { dry_run: true, checked: 0, terminated: 0, lost: 0, runs: [] });
});
