import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { Client, PermanentError, Worker } from "tenure";
import { latch, newKey, start, waitsOf } from "./kit.mjs";

const form = { type: "object", properties: { ok: { type: "boolean" } } };

describe("a worker", { concurrency: 3 }, () => {
  test("repeats no finished step after a retry or a wait", async (t) => {
    const done = [];
    const { client, id } = await start(t, async (ctx) => {
      const nothing = await ctx.step("constructor", () => void done.push("nothing"));
      const date = await ctx.step("date", async () => done.push("date") && new Date(0));
      assert.equal(typeof date, "string");
      if (!done.includes("failed")) throw new Error(done.push("failed"));
      await ctx.sleep("nap", 10);
      ctx.progress(1, "all done");
      return [nothing, date, ctx.runId];
    });
    const run = await client.waitForRun(id);
    assert.deepEqual(run.result, [null, "1970-01-01T00:00:00.000Z", id]);
    assert.deepEqual(run.progress, { fraction: 1, message: "all done" });
    assert.deepEqual(done, ["nothing", "date", "failed"]);
  });

  test("loses no wait to a catch, even one in a loop", async (t) => {
    const paid = [];
    const { client, id } = await start(t, async (ctx) => {
      const amount = await ctx.waitForEvent("amount").catch(() => "never told");
      for (let i = 0; ; i++) {
        try {
          await ctx.step(`pay-${i}`, () => paid.push(amount));
          return amount;
        } catch {}
      }
    });
    assert.deepEqual(await waitsOf(client, id), ["amount"]);
    await client.raiseExecutionEvent(id, { name: "amount", payload: 7 });
    assert.equal(await client.waitForResult(id), 7);
    assert.deepEqual(paid, [7]);
  });

  test("runs the steps and waits of a Promise.all together", async (t) => {
    let steps = 0;
    const { client, id } = await start(
      t,
      (ctx, n) => Promise.all([ctx.child("kid", "echo", n), ctx.step("slow", () => delay(200, ++steps)), ctx.waitForEvent("go")]),
      { input: 5 },
    );
    assert.ok((await waitsOf(client, id)).includes("go"));
    await client.raiseExecutionEvent(id, { name: "go", payload: 2 });
    assert.deepEqual(await client.waitForResult(id), [5, 1, 2]);
  });

  test("survives a wait that is awaited late", async (t) => {
    const { client, id } = await start(t, async (ctx) => {
      const nap = ctx.sleep("nap", new Date());
      await delay(20);
      return nap;
    });
    assert.equal(await client.waitForResult(id), null);
  });

  test("tells answered, declined and timed-out questions apart", async (t) => {
    const { client, id } = await start(t, async (ctx) => {
      const answers = await ctx.askAll([
        { key: "a", message: "A?", schema: form },
        { key: "b", message: "B?", schema: form },
        { key: "c", message: "C?", schema: form, timeoutMs: 0 },
      ]);
      const late = await ctx.waitForEvent("late", "never", { timeoutMs: 0 }).catch((error) => error.name);
      return [answers, late, await ctx.ask("b2", "Sure?", form)];
    });
    await client.waitForRun(id, { until: "question" });
    await client.answerQuestion(id, { question_id: "a", action: "accept", payload: { ok: true } });
    await client.answerQuestion(id, { question_id: "b", action: "decline" });
    await client.waitForRun(id, { until: "question" });
    await client.answerQuestion(id, { question_id: "b2", action: "decline" });
    const answers = [
      { payload: { ok: true }, declined: false, timedOut: false },
      { payload: null, declined: true, timedOut: false },
      { payload: null, declined: false, timedOut: true },
    ];
    assert.deepEqual(await client.waitForResult(id), [answers, "WaitTimeout", null]);
  });

  test("passes on a child's failure", async (t) => {
    const { client, id } = await start(t, (ctx, input) => {
      if (input === "child") throw new PermanentError("no_stock", "none left");
      return ctx.child("kid", "job", "child").catch((error) => [error.name, error.code]);
    });
    assert.deepEqual(await client.waitForResult(id), ["RunFailed", "no_stock"]);
  });

  test("uses the attempts on an error, whose text arrives", async (t) => {
    const job = (ctx) => Promise.reject(new RangeError(`attempt ${ctx.attempt} \0 \ud800 ${"x".repeat(9 << 20)}`));
    const { client, id } = await start(t, job, { maxAttempts: 2 });
    await assert.rejects(client.waitForResult(id), { code: "handler_error", message: /RangeError: attempt 2/ });
  });

  for (const [code, message, job, options] of [
    ["duplicate_key", /"same" is used twice/, (ctx) => Promise.all([1, 2].map(() => ctx.step("same", Date.now)))],
    ["invalid_key", /1 to 512 bytes/, (ctx) => ctx.step("", Date.now)],
    ["invalid_checkpoint", /step "map" cannot be JSON/, (ctx) => ctx.step("map", () => new Map())],
    ["invalid_checkpoint", /the limit is/, (ctx) => ctx.step("huge", () => "x".repeat(5 << 20))],
    ["invalid_wait", /flat form/, (ctx) => ctx.ask("deep", "?", { type: "object", properties: { form } })],
    ["invalid_result", /cannot be JSON/, () => 1 / 0],
    ["invalid_result", /was refused/, () => "text", { outputSchema: { type: "integer" } }],
  ]) {
    test(`fails a run at once for ${code} ${message}`, async (t) => {
      const { client, id } = await start(t, job, options);
      await assert.rejects(client.waitForResult(id), { code, message });
      assert.equal((await client.getRun(id)).attempt, 1);
    });
  }

  test("reads large checkpoints back, and keeps big integers", async (t) => {
    const job = async (ctx) => {
      const parts = await Promise.all(["0", "1"].map((digit) => ctx.step(digit, () => digit.repeat(3 << 20))));
      const big = await ctx.step("big", () => 2n ** 64n + 1n);
      await ctx.sleep("nap", 0);
      return [...parts.map((part) => part[0] + part.length), `${big}`];
    };
    const { client, id } = await start(t, job, { worker: { bigIntegers: true } });
    assert.deepEqual(await client.waitForResult(id), ["03145728", "13145728", "18446744073709551617"]);
  });

  test("keeps a step that outlasts the lease", async (t) => {
    const { client, id } = await start(t, (ctx) => ctx.step("long", () => delay(4000, ctx.attempt)), { leaseMs: 3000 });
    assert.equal(await client.waitForResult(id), 1);
  });

  test("passes a cancel to a running step", async (t) => {
    const [began, told] = [latch(), latch()];
    const work = (signal) => {
      began.open();
      signal.addEventListener("abort", () => assert.fail("a listener that throws stops no worker"));
      return delay(90_000, null, { signal }).finally(() => told.open(signal.aborted));
    };
    const { client, id } = await start(t, (ctx) => ctx.step("long", work), { leaseMs: 3000 });
    await began;
    await client.cancelRun(id);
    assert.equal(await told, true);
    await assert.rejects(client.waitForResult(id), { status: "cancelled" });
  });

  test("works on no more runs than its concurrency", async (t) => {
    const [full, leave] = [latch(), latch()];
    let inside = 0;
    const { client, id } = await start(t, () => {
      if (++inside === 2) full.open();
      return leave;
    });
    const others = await Promise.all([1, 2].map(() => client.startRun({ handler: "job" })));
    await full;
    await delay(500);
    assert.equal(inside, 2);
    leave.open(true);
    for (const run of [{ id }, ...others]) assert.equal(await client.waitForResult(run.id), true);
  });

  test("gives back a step that outlasts the drain", async (t) => {
    const began = latch();
    const { client, id, stop } = await start(t, (ctx) => ctx.step("stuck", () => new Promise(began.open)), {
      worker: { drainTimeoutMs: 0 },
    });
    await began;
    await stop();
    assert.equal((await client.listRunHistoryAll(id)).at(-1).type, "released");
  });

  test("stops when its handler is refused", async () => {
    const apiKey = await newKey();
    await new Client({ apiKey }).registerHandler("job", { input_schema: { type: "string" } });
    await assert.rejects(new Worker({ apiKey }).handler("job", () => 1).run(), /raise its version/);
  });
});
