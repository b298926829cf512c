import assert from "node:assert/strict";
import { test } from "node:test";
import { VERSION } from "tenure";
import { newClient } from "./kit.mjs";

test("the server describes itself", async () => {
  const client = await newClient();
  assert.deepEqual(await client.getHealth(), { status: "ok" });
  assert.equal((await client.getReadiness()).checks.postgres, "ok");
  assert.equal((await client.getInfo()).version, VERSION);
  assert.equal((await client.whoami()).subject, "admin");
  assert.equal((await client.getOpenapi()).openapi, "3.1.0");
  assert.ok((await client.getSchemas()).$defs.Run);
});

test("every operation of the catalog has a method", async () => {
  const client = await newClient();
  const names = (await client.getCatalog()).operations.map((operation) => operation.sdk.typescript);
  assert.ok(names.includes("raiseExecutionEvent"));
  assert.deepEqual(
    names.filter((name) => typeof client[name] !== "function"),
    [],
  );
});
