import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Worker } from "tenure";
import { run, simulate } from "tenure/testing";
import { z } from "zod";
import * as mini from "zod/mini";
import { start } from "./kit.mjs";

const order = z.object({
  id: z.string().refine(async (id) => id.startsWith("A-"), "must begin with A-"),
  count: z.number().default(1),
  due: z.iso.datetime().transform((text) => new Date(text)),
});
const due = "2030-01-01T00:00:00.000Z";

describe("a Standard Schema", () => {
  test("is checked by the server as JSON Schema, and by the worker in full", async (t) => {
    const approval = z.object({ ok: z.boolean(), note: z.string().default("none") });
    const job = async (ctx, { count, due }) => ({
      count,
      due,
      year: due.getUTCFullYear(),
      ...(await ctx.ask("ok", "OK?", approval)),
    });
    const outputSchema = z.object({ count: z.number(), due: z.date(), year: z.number(), note: z.string() });
    const { client, id } = await start(t, job, { inputSchema: order, outputSchema, mcp: true, input: { id: "A-1", due } });
    await client.waitForRun(id, { until: "question" });
    const answer = (payload) => client.answerQuestion(id, { question_id: "ok", action: "accept", payload });
    await assert.rejects(answer({ ok: "yes" }), { name: "APIError" });
    await answer({ ok: true });
    assert.deepEqual(await client.waitForResult(id), { count: 1, due, year: 2030, note: "none" });

    await assert.rejects(client.startRun({ handler: "job", input: { id: 1, due } }), { name: "APIError" });
    const refined = await client.startRun({ handler: "job", input: { id: "B-1", due } });
    await assert.rejects(client.waitForResult(refined.id), { code: "invalid_input", message: /id: must begin with A-/ });
  });

  test("that zod has made a JSON Schema of is registered as it is", async (t) => {
    const inputSchema = z.toJSONSchema(z.object({ id: z.string() }));
    const { client } = await start(t, () => {}, { inputSchema, input: { id: "A-1" } });
    assert.deepEqual((await client.getHandler("job")).input_schema, { ...inputSchema });
  });

  test("checks results and each answer of askAll", async () => {
    await assert.rejects(
      run(() => "text", null, { outputSchema: z.number() }),
      { code: "invalid_result" },
    );
    const schema = z.object({ name: z.string().trim().min(1) });
    const ask = (ctx) => ctx.askAll(["a", "b"].map((key) => ({ key, message: "Who?", schema })));
    const answers = await run(ask, null, { answers: { a: { name: " Ada " }, b: null } });
    assert.deepEqual(
      answers.map(({ payload }) => payload),
      [{ name: "Ada" }, null],
    );
    await assert.rejects(run(ask, null, { answers: { a: { name: " " }, b: null } }), { code: "invalid_answer" });
  });

  test("with no JSON Schema serves only where none is shown", async () => {
    const inputSchema = mini.object({ id: mini.string() });
    await assert.rejects(
      run(() => {}, {}, { inputSchema }),
      { code: "invalid_input" },
    );
    await assert.rejects(
      run((ctx) => ctx.ask("who", "Who?", inputSchema)),
      { code: "invalid_wait", message: /needs a JSON Schema/ },
    );
    assert.throws(() => new Worker().handler("tool", { mcp: true, inputSchema }, () => {}), /needs a JSON Schema/);
  });
});

describe("a step's result", () => {
  const step = (value) => (ctx) => ctx.step("made", () => value);

  test("that was a Date can be slept until", async () => {
    const until = async (ctx) => ctx.sleep("until", await ctx.step("when", () => new Date(Date.now() + 3_600_000)));
    assert.ok((await simulate(until)).elapsedMs >= 3_600_000);
    await assert.rejects(
      run((ctx) => ctx.sleep("until", "5000")),
      { code: "invalid_wait" },
    );
  });

  test("is refused if it holds binary data", async () => {
    for (const bytes of [new ArrayBuffer(1), Buffer.from("a"), new Float32Array(1), new Blob(["a"])]) {
      await assert.rejects(run(step({ file: bytes })), { code: "invalid_checkpoint", message: /at "file" is binary data/ });
    }
  });

  test("fails the test kit if JSON would empty it", async () => {
    for (const value of [new Response("a"), new Headers(), /a/, new Error("a"), Promise.resolve(), new WeakMap()]) {
      await assert.rejects(run(step([value])), new RegExp(`step "made" loses the ${value.constructor.name}`));
    }
    assert.deepEqual(await run(step([{}, [], Object.create(null), new URL("http://localhost/")])), [
      {},
      [],
      {},
      "http://localhost/",
    ]);
  });

  test("is the same on a replay, whatever the handler did to it", async () => {
    const grow = async (ctx) => (await ctx.step("list", () => [])).push("again");
    assert.equal(await run(grow), 1);
  });
});
