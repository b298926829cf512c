import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { PermanentError, RetryAfter, StepTimeout } from "tenure";
import { run, simulate } from "tenure/testing";
import { handlers, Log } from "../../testdata/journal/scenarios.mjs";

const DAY = 86_400_000;
const form = { type: "object", properties: { ok: { type: "boolean" } } };
const throwing = (error) => () => Promise.reject(error);

/** The chunks of a scenario's stream that no later reset names. */
const standing = (events) =>
  events.filter((event, i) => !event.startsWith("reset ") && !events.includes(`reset ${event.split(" ")[1]}`, i));

describe("the journal's scenarios hold on the test kit", () => {
  const folder = mkdtempSync(join(tmpdir(), "tenure-"));
  after(() => rmSync(folder, { recursive: true }));
  const scenarios = JSON.parse(readFileSync(new URL("../../testdata/journal/scenarios.json", import.meta.url), "utf8"));

  for (const { name, kit, want } of scenarios.filter(({ kit }) => kit)) {
    test(name, async () => {
      const { handler, ...options } = handlers[name];
      const log = new Log(join(folder, name));
      const got = await simulate(handler, { log: log.path }, { ...options, ...kit, children: handlers });
      // Only a server can show the traffic, the leases, and how many children were open at once.
      const { fetched_under, leases, children_at_once, lasts = 0, error, ...exact } = { status: "succeeded", ...want };
      if (exact.stream) exact.stream = standing(exact.stream);
      const seen = {
        ...got,
        effects: log.lines().join(" "),
        effects_in_any_order: log.lines().sort().join(" "),
        checkpoints: got.checkpoints.map(({ key }) => key),
        tries: Object.fromEntries(got.checkpoints.map(({ key, tries }) => [key, tries])),
        children: got.children.map(({ status }) => status).sort(),
        stream: got.chunks.map(({ stream, step, data }) => `${stream} ${step ?? "-"} ${JSON.stringify(data)}`),
        step_usage: Object.fromEntries(got.checkpoints.flatMap(({ key, usage }) => (usage.tokens ? [[key, usage]] : []))),
      };
      assert.deepEqual(Object.fromEntries(Object.keys(exact).map((field) => [field, seen[field]])), exact);
      for (const [field, text] of Object.entries(error ?? {})) assert.match(got.error[field], new RegExp(text));
      assert.ok(got.elapsedMs >= lasts * 1000);
    });
  }
});

describe("the test kit", () => {
  test("says who answered, once the handler has the answer", async () => {
    const job = async (ctx) => {
      const before = ctx.answeredBy("a");
      await ctx.askAll(["a", "b", "c"].map((key) => ({ key, message: "OK?", schema: form, timeoutMs: DAY })));
      return [before, ...["a", "b", "c"].map((key) => ctx.answeredBy(key))];
    };
    const given = { answers: { a: { ok: true }, b: null }, answeredBy: { a: "grace" } };
    assert.deepEqual(await run(job, null, given), [null, "grace", "tester", null]);
  });

  test("gives the input of a continueAs, after which nothing counts", async () => {
    let unwound = false;
    const { result, continuedAs, chunks, checkpoints } = await simulate(async (ctx) => {
      ctx.step("in-flight", () => delay(5));
      try {
        ctx.continueAs({ turn: 21 });
      } catch {
        ctx.write("late");
        await ctx.step("after", () => {}).catch(() => delay(5));
        unwound = true;
      }
      return "ignored";
    });
    assert.deepEqual([result, continuedAs, chunks, unwound], [null, { input: { turn: 21 } }, [], true]);
    assert.deepEqual(
      checkpoints.map(({ key }) => key),
      ["in-flight"],
    );
  });

  for (const [code, job] of [
    ["invalid_continuation", (ctx) => ctx.step("inside", () => ctx.continueAs(1)).catch(() => "caught")],
    ["invalid_chunk", (ctx) => ctx.write(new Uint8Array(1))],
    ["invalid_usage", (ctx) => ctx.usage({ usd: Number.NaN })],
  ]) {
    test(`fails a run with ${code}`, () => assert.rejects(run(job), { code }));
  }

  test("spaces the turns of each throttle by their costs", async () => {
    const { elapsedMs } = await simulate(async (ctx) => {
      for (const cost of [30, 15, 60]) await ctx.throttle(`turn-${cost}`, "tokens", { limit: 60, perMs: 4 * DAY, cost });
      await ctx.throttle("other", "calls", { limit: 1, perMs: DAY });
    });
    assert.equal(elapsedMs, 3 * DAY);
    const tooCostly = (ctx) => ctx.throttle("turn", "tokens", { limit: 1, perMs: 1, cost: 2 });
    await assert.rejects(run(tooCostly), { code: "invalid_wait", message: /cost from 0 to limit/ });
  });

  test("replays after every step and wait, in virtual time", async () => {
    const passes = [];
    const { result, elapsedMs } = await simulate(async (ctx) => {
      passes.push("");
      passes[passes.length - 1] += await ctx.step("a", () => "a");
      await ctx.sleep("week", 7 * DAY);
      passes[passes.length - 1] += await ctx.step("b", () => "b");
      return ctx.ask("ok", "OK?", form, { timeoutMs: DAY }).catch((error) => error.name);
    });
    assert.deepEqual([result, elapsedMs], ["WaitTimeout", 8 * DAY]);
    assert.deepEqual(passes, ["a", "a", "ab", "ab", "ab"]);
  });

  let calls = 0;
  const poll = async (ctx) => {
    for (let i = 0; ; i++) await ctx.sleep(`poll-${i}`, DAY);
  };
  for (const [what, message, handler, options] of [
    ["a key that changes", /another path.*"roll-0"/, (ctx) => ctx.step(`roll-${calls++}`, () => 1)],
    ["a step that a replay leaves out", /another path.*"once"/, (ctx) => calls++ === 0 && ctx.step("once", () => 1)],
    [
      "a wait inside a step",
      /wait "in" is inside step "out"/,
      (ctx) => ctx.step("out", () => delay(1).then(() => ctx.sleep("in", 1))),
    ],
    ["an undo inside a step", /undo of "a" is declared inside/, (ctx) => ctx.step("a", () => ctx.undo("a", () => {}))],
    ["a missing answer", /waits for the answer to "ok" \(Sure\?\)/, (ctx) => ctx.ask("ok", "Sure?", form)],
    [
      "a missing event",
      /waits for the event "paid" at "second"/,
      (ctx) => ctx.waitForEvent("second", "paid"),
      { events: { other: [1] } },
    ],
    ["a missing child", /handler "report": give its function/, (ctx) => ctx.child("kid", "report")],
    [
      "a child's missing event",
      /"report", which waits for the event "go"/,
      (ctx) => ctx.child("kid", "report"),
      { children: { report: (ctx) => ctx.waitForEvent("go") } },
    ],
    [
      "a child's mistake",
      /loses the Response/,
      (ctx) => ctx.child("kid", "report"),
      { children: { report: () => new Response() } },
    ],
    [
      "polling without end",
      /the event "go".*has not ended/,
      (ctx) => Promise.race([ctx.waitForEvent("go"), poll(ctx)]),
      { maxTimeSkips: 10 },
    ],
  ]) {
    test(`fails on ${what}`, async () => {
      calls = 0;
      await assert.rejects(run(handler, null, options), message);
    });
  }

  test("waits for a branch that is at work outside a step", async () => {
    const late = async (ctx) => ctx.step("late", () => "late", await ctx.step("early", () => 1).then(() => delay(20)));
    assert.equal(await run((ctx) => Promise.race([ctx.waitForEvent("never"), late(ctx)])), "late");
  });

  test("rejects with RunFailed, whose cause is what the handler threw", async () => {
    const cause = new PermanentError("no_stock", "none left");
    await assert.rejects(run(throwing(cause)), { name: "RunFailed", code: "no_stock", cause });
  });

  test("runs children a few at a time, and gives what came of each", async () => {
    const slow = (ctx, n) => ctx.sleep("work", DAY).then(() => handlers.double.handler(ctx, n));
    const parent = (ctx) => ctx.childrenSettled("fan", "slow", [1, -1, 3], { concurrency: 2 });
    const summary = async (ctx) => (await parent(ctx)).map(({ value, reason }) => value ?? reason.code);
    const { result, elapsedMs } = await simulate(summary, null, { children: { slow } });
    assert.deepEqual([result, elapsedMs], [[2, "negative", 6], 2 * DAY]);
  });

  test("keeps artifacts", async () => {
    const { result, artifacts } = await simulate((ctx) => ctx.step("save", () => ctx.saveArtifact("note", "hello")));
    assert.deepEqual([result.size, await artifacts.get("note").text()], [5, "hello"]);
  });
});

describe("a handler", () => {
  test("sees steps settle in one order on every pass, however deep its promise chains are", async () => {
    const orders = new Set();
    await run(async (ctx) => {
      const order = [];
      const branch = async (key, ms, depth) => {
        await ctx.step(key, () => delay(ms).then(() => assert.notEqual(key, "b"))).catch(() => {});
        for (let i = 0; i < depth; i++) await null;
        return order.push(key);
      };
      const branches = [branch("a", 20, 0), branch("b", 10, 50), branch("c", 0, 100)];
      assert.equal(await Promise.any(branches), 1);
      await Promise.allSettled(branches);
      orders.add(order.join(""));
      await ctx.sleep("nap", 1);
    });
    assert.equal(orders.size, 1);
  });

  test("gets the original error first, and then a copy with its class, fields, cause and members", async () => {
    const seen = [];
    const original = Object.assign(
      new AggregateError([new RangeError("far"), "text"], "all failed", { cause: new DOMException("late", "TimeoutError") }),
      {
        status: 503,
        body: { retry: [true] },
        socket: new AbortController(),
      },
    );
    await run((ctx) => ctx.step("call", throwing(original)).catch((error) => ctx.sleep("nap", seen.push(error))));
    const copy = seen.at(-1);
    assert.equal(seen[0], original);
    assert.ok(copy !== original && copy instanceof AggregateError && copy.cause instanceof DOMException);
    assert.deepEqual({ ...copy }, { status: 503, body: { retry: [true] } });
    assert.deepEqual([copy.message, copy.stack, copy.cause.name], ["all failed", original.stack, "TimeoutError"]);
    assert.deepEqual(copy.errors, original.errors);
  });

  test("gets a bounded copy of a huge error, and the fields of a thrown object that is no Error", async () => {
    class Refusal {
      status = 402;
    }
    const huge = Object.assign(new Error("huge"), { rows: Array(10_000).fill("x".repeat(1000)), status: 500 });
    const handler = async (ctx) => {
      const failures = await Promise.allSettled([huge, new Refusal()].map((error, i) => ctx.step(`s${i}`, throwing(error))));
      return failures.map(({ reason }) => [reason.status, JSON.stringify(reason).length < 200_000]);
    };
    assert.deepEqual(await run(handler), [
      [500, true],
      [402, true],
    ]);
  });

  test("knows a stored failure by a class that it declares anew on each pass", async () => {
    const handler = async (ctx) => {
      class Local extends Error {}
      const error = await ctx.step("call", throwing(new Local())).catch((thrown) => thrown);
      await ctx.sleep("nap", 1);
      return [error instanceof Local, error instanceof class Other extends Error {}];
    };
    assert.deepEqual(await run(handler), [true, false]);
  });

  const unreadable = Proxy.revocable({}, {});
  unreadable.revoke();
  const loop = new Error("loop");
  loop.cause = loop;
  for (const [what, thrown] of Object.entries({
    null: null,
    text: "\0\ud800",
    "a symbol": Symbol(),
    "an unreadable object": unreadable.proxy,
    "its own cause": loop,
  })) {
    test(`may throw ${what}`, async () => {
      const { status, error } = await simulate((ctx) => ctx.step("odd", throwing(thrown)), null, { maxAttempts: 1 });
      assert.deepEqual([status, error.step, error.message.isWellFormed()], ["failed", "odd", true]);
    });
  }

  test("fails at once for a PermanentError in a group, whatever the step's retry", async () => {
    let tries = 0;
    const pay = () =>
      Promise.any([Promise.reject(new Error(`busy ${++tries}`)), Promise.reject(new PermanentError("declined", "no"))]);
    const { error } = await simulate((ctx) => ctx.step("pay", pay), null, { stepRetry: { attempts: 5 } });
    assert.deepEqual([tries, error.code, error.causes.map(({ message }) => message)], [1, "declined", ["busy 1", "no"]]);
  });

  test("tries an outer step again with its finished inner steps kept", async () => {
    const calls = [];
    const inner = (ctx, key) => ctx.step(key, () => assert.notEqual(calls.push(key), 2));
    const outer = (ctx) => ctx.withOptions({ retry: {} }).step("outer", () => inner(ctx, "a").then(() => inner(ctx, "b")));
    const { status, attempt } = await simulate(outer);
    assert.deepEqual([status, attempt, calls], ["succeeded", 1, ["a", "b", "b"]]);
  });

  test("has a slow try's signal aborted, and tries again no sooner than RetryAfter", async () => {
    const signals = [];
    const call = (signal) => {
      if (signals.push(signal) === 1) return new Promise(() => {});
      if (signals.length === 2) throw new RetryAfter({ seconds: 3600 });
    };
    const options = { timeoutMs: 20, retry: { initialBackoffMs: 0 } };
    const { checkpoints, elapsedMs } = await simulate((ctx) => ctx.withOptions(options).step("call", call));
    assert.ok(signals[0].reason instanceof StepTimeout);
    assert.deepEqual([checkpoints[0].tries, elapsedMs], [3, 3_600_000]);
    assert.throws(() => new RetryAfter(20), /give RetryAfter its unit/);
  });

  test("gives an undo its step's result, in a branch that outlived the failure too", async () => {
    const undone = [];
    const book = async (ctx) => {
      await ctx.step("book", () => delay(20, { seat: 7 }));
      ctx.undo("book", ({ seat }) => ctx.step("free", () => undone.push(seat)));
    };
    const pay = (ctx) => ctx.step("pay", throwing(new PermanentError("declined", "no")));
    await assert.rejects(
      run((ctx) => Promise.all([book(ctx), pay(ctx)])),
      { code: "declined" },
    );
    assert.deepEqual(undone, [7]);
  });

  test("has a wait closed again on a replay whose signal does not abort", async () => {
    const reasons = [];
    await run(async (ctx) => {
      const signal = reasons.length === 0 ? AbortSignal.abort("enough") : undefined;
      reasons.push(await ctx.waitForEvent("late", "go", { signal }).catch((reason) => reason.name ?? reason));
    });
    assert.deepEqual(reasons, ["enough", "AbortError"]);
  });
});
