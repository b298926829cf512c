import assert from "node:assert/strict";
import { test } from "node:test";
import { faulty, gather, newClient } from "./kit.mjs";

const later = async (client, fields) =>
  (await client.startRun({ handler: "echo", start_at: new Date(Date.now() + 3_600_000), ...fields })).id;
const echo = async (client, input) => client.waitForResult((await client.startRun({ handler: "echo", input })).id);
const ids = (runs) => runs.map((run) => run.id);

test("a payload comes back as it was sent", async () => {
  const payload = { text: "\0 🙂", nothing: null, list: [true, -1.5] };
  assert.deepEqual(await echo(await newClient(), payload), payload);
});

test("integers past 2^53 are rounded unless bigIntegers keeps them", async () => {
  assert.equal(await echo(await newClient(), 2n ** 53n + 1n), 2 ** 53);
  const payload = {
    big: [2n ** 53n + 1n, -(2n ** 70n)],
    safe: [Number.MAX_SAFE_INTEGER, 0.1234567890123456, 1e300],
    text: `\\" 9007199254740993 ${"\\".repeat(1_000_001)}`,
    "9007199254740993": 2n ** 64n,
  };
  assert.deepEqual(await echo(await newClient({ bigIntegers: true }), payload), payload);
});

test("a question is waited for and answered", async () => {
  const client = await newClient();
  const { id } = await client.startRun({ handler: "approval", input: { message: "Go on?" } });
  const [{ key }] = (await client.waitForRun(id, { until: "question" })).waiting;
  assert.equal((await client.listQuestions({ run_id: id })).items[0].message, "Go on?");
  await client.answerQuestion(id, { question_id: key, action: "accept", payload: { approved: true } });
  assert.deepEqual(await client.waitForResult(id), { approved: true });
  assert.deepEqual((await client.listRunCheckpoints(id, { key })).items[0].value, { payload: { approved: true } });
  assert.equal((await client.listRunSteps(id)).items[1].kind, "question");
  const again = await client.retryRun(id, { from_step: key });
  assert.equal((await client.waitForRun(again.id, { until: "question" })).waiting[0].key, key);
});

test("waiting ends at its timeout or with the failure", async () => {
  const client = await newClient();
  const runId = await later(client);
  await assert.rejects(client.waitForResult(runId, { timeoutMs: 100 }), { name: "WaitTimeout" });
  await client.cancelRun(runId);
  await assert.rejects(client.waitForResult(runId), { name: "RunFailed", runId, status: "cancelled" });
});

test("pages are walked and bounded", async () => {
  const client = await newClient();
  const tag = "a&b=c d";
  const newestFirst = [];
  for (let i = 0; i < 5; i++) newestFirst.unshift(await later(client, { tags: [tag] }));
  await later(client);
  assert.deepEqual(ids(await gather(client.listRunsIter({ tag, limit: 2, created_after: new Date(0) }))), newestFirst);
  assert.deepEqual(ids(await client.listRunsAll({ tag, limit: 2 }, { maxItems: 3 })), newestFirst.slice(0, 3));
});

test("history is followed across broken streams", async () => {
  const client = await newClient();
  const { id } = await client.startRun({ handler: "countdown", input: { steps: 4, step_ms: 20 } });
  const [broken, tries] = faulty("cut cut");
  const followed = await gather(client.followRunHistory(id, broken));
  assert.deepEqual(followed, await client.listRunHistoryAll(id));
  assert.equal((await tries()).length, 3);
  assert.deepEqual(await gather(client.followRunHistory(id, { lastEventId: "3" })), followed.slice(3));
});

test("following stops when its signal aborts", async () => {
  const client = await newClient();
  const stop = new AbortController();
  const entries = client.followRunHistory(await later(client), { signal: stop.signal });
  assert.equal((await entries.next()).value.type, "created");
  stop.abort();
  await assert.rejects(entries.next(), { name: "AbortError" });
});

test("a start and an event happen once when the first answer is lost", async () => {
  const client = await newClient();
  let [lossy, tries] = faulty("drop");
  const run = await client.startRun({ handler: "approval", input: { message: "Once?" } }, lossy);
  assert.ok(run.admission.replayed);
  assert.deepEqual(ids(await client.listRunsAll()), [run.id]);
  assert.equal((await tries()).length, 2);

  [lossy, tries] = faulty("drop");
  await client.raiseExecutionEvent(run.id, { name: "ping", payload: 1 }, lossy);
  assert.equal((await client.listRunHistoryAll(run.id)).filter((entry) => entry.type === "event").length, 1);
  assert.equal((await tries()).length, 2);
});

test("an event whose body names another run is refused", async () => {
  const client = await newClient();
  await assert.rejects(client.raiseExecutionEvent(await later(client), { name: "ping", run_id: "other" }), { status: 400 });
});

test("the caller's idempotency key is used", async () => {
  const client = await newClient();
  const start = (input) => client.startRun({ handler: "echo", input }, { idempotencyKey: "clé 🙂" });
  assert.equal((await start(1)).id, (await start(1)).id);
  await assert.rejects(start(2), { code: "idempotency_conflict" });
});

test("the client's namespace is the default", async () => {
  const client = await newClient({ namespace: "staging" });
  assert.equal((await client.getRun(await later(client))).namespace, "staging");
  assert.equal((await client.getRun(await later(client, { namespace: "other" }))).namespace, "other");
});

test("a schedule is put, read, triggered and deleted", async () => {
  const client = await newClient();
  const nightly = { handler: "echo", input: { n: 1 }, cron: "0 2 * * *", timezone: "Europe/Paris", paused: true };
  await client.putSchedule("nightly", nightly);
  assert.equal((await client.getSchedule("nightly")).timezone, "Europe/Paris");
  assert.equal((await client.listSchedules()).items[0].name, "nightly");
  assert.deepEqual(await client.waitForResult((await client.triggerSchedule("nightly")).id), { n: 1 });
  assert.equal((await client.deleteSchedule("nightly")).deleted, 1);
});
