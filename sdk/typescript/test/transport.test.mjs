import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { APIError, Client, Worker } from "tenure";
import { faulty, newClient, newKey } from "./kit.mjs";

const client = await newClient();

test("a refusal carries the problem and is not retried", async () => {
  const [options, tries] = faulty("");
  const error = await client.startRun({ handler: "countdown", input: { steps: "many" } }, options).catch((e) => e);
  assert.ok(error instanceof APIError);
  assert.deepEqual([error.status, error.code, error.requestId], [400, "invalid_request", options.requestId]);
  assert.equal(error.problem.errors[0].location, "input.steps");
  assert.equal((await tries()).length, 1);
});

test("an unknown field is the server's to refuse", async () => {
  await assert.rejects(client.listRuns({ colour: "red" }), /colour: is not a query parameter/);
  await assert.rejects(client.startRun({ handler: "echo", colour: "red" }), /colour: is not a field/);
});

test("a read is retried no sooner than Retry-After", async () => {
  const [busy, tries] = faulty("busy");
  const began = performance.now();
  assert.equal((await client.whoami(busy)).subject, "admin");
  assert.ok(performance.now() - began >= 990);
  assert.equal((await tries()).length, 2);
});

test("an idempotent write is retried when its answer breaks off", async () => {
  const [broken, tries] = faulty("cut");
  assert.equal((await client.registerHandler("twice", { description: "long ".repeat(100) }, broken)).name, "twice");
  assert.deepEqual(
    (await tries()).map((headers) => "idempotency-key" in headers),
    [false, false],
  );
});

test("an unsafe operation is never retried", async () => {
  const [busy, tries] = faulty("busy");
  await assert.rejects(client.acquireLease({ handler: "any" }, busy), {
    status: 503,
    code: "unexpected_response",
    retryAfter: 1,
  });
  assert.equal((await tries()).length, 1);
});

test("retries are bounded and share one key", async () => {
  const [lossy, tries] = faulty("drop drop drop", { maxRetries: 1 });
  await assert.rejects(client.startRun({ handler: "echo" }, lossy), { name: "TransportError", requestId: lossy.requestId });
  const keys = (await tries()).map((headers) => headers["idempotency-key"]);
  assert.ok(keys[0]);
  assert.deepEqual(keys, [keys[0], keys[0]]);
});

test("silence ends at the timeout", async () => {
  await assert.rejects(client.whoami(faulty("stall", { timeoutMs: 100, maxRetries: 0 })[0]), { name: "RequestTimeout" });
});

test("a call is cancelled in mid-request", async () => {
  const stop = new AbortController();
  const [silent, tries] = faulty("stall", { signal: stop.signal, timeoutMs: Number.POSITIVE_INFINITY });
  const call = client.whoami(silent);
  while ((await tries()).length === 0);
  stop.abort(new Error("enough"));
  await assert.rejects(call, /^Error: enough$/);
  assert.equal((await tries()).length, 1);
});

test("the headers of the client and of the call are sent", async () => {
  const [options, tries] = faulty("", { headers: { "X-Call": "b" } });
  await new Client({ apiKey: newKey, headers: { "X-Team": "a" } }).whoami(options);
  assert.deepEqual(
    (await tries()).map((headers) => [headers["x-team"], headers["x-call"]]),
    [["a", "b"]],
  );
});

test("the credential shows nowhere", async () => {
  const apiKey = await newKey();
  const calls = [
    new Client({ apiKey }).whoami(faulty("drop", { maxRetries: 0 })[0]),
    new Client({ apiKey: `${apiKey}x` }).whoami(),
    new Client({ apiKey: `${apiKey}\nx` }).whoami(),
  ];
  const errors = await Promise.all(calls.map((call) => call.then(assert.fail, (error) => error)));
  assert.ok(
    !inspect([new Client({ apiKey }), new Worker({ apiKey }), errors], { depth: null, showHidden: true }).includes(apiKey),
  );
});

test("what JSON would lose is not sent", async () => {
  for (const lost of [Number.NaN, new Map([[1, 2]]), new Set([1])]) {
    await assert.rejects(client.startRun({ handler: "echo", input: { lost } }), /JSON cannot hold .*, at "lost"/);
  }
});

test("a path argument cannot name another route", async () => {
  await assert.rejects(client.getRun(".."), /run_id cannot be/);
  await assert.rejects(client.getRun("x?limit=1"), { status: 404 });
});

test("a body past the limit gets its refusal", async () => {
  await assert.rejects(client.startRun({ handler: "echo", input: "x".repeat(9 << 20) }), { status: 413 });
});

test("settings come from the file of tenure dev", async (t) => {
  const [url, key, dir] = [process.env.TENURE_URL, await newKey(), mkdtempSync(join(tmpdir(), "tenure-"))];
  t.after(() => {
    process.env.TENURE_URL = url;
    rmSync(dir, { recursive: true });
  });
  delete process.env.TENURE_URL;
  process.chdir(dir);
  assert.throws(() => new Client(), /set TENURE_URL/);

  mkdirSync(".tenure");
  writeFileSync(".tenure/env", `export TENURE_URL=${url}\nexport TENURE_API_KEY='${key}'\n`);
  assert.equal((await new Client().whoami()).subject, "admin");

  writeFileSync(".tenure/env", `export TENURE_URL=${url}/elsewhere\nexport TENURE_API_KEY=${key}\n`);
  await assert.rejects(new Client({ url }).whoami(), /send a credential/);
});
