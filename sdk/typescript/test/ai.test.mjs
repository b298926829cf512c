// The real AI SDK on the test kit, which replays the handler after every step.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { APICallError, generateText, isStepCount, Output, simulateReadableStream, streamText, ToolLoopAgent, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { durable } from "tenure/ai";
import { run, simulate } from "tenure/testing";
import { z } from "zod";
import { start } from "./kit.mjs";

const DAY = 86_400_000;
const usage = { inputTokens: { total: 100, cacheRead: 40 }, outputTokens: { total: 10, reasoning: 0 } };
const finish = (unified) => ({ type: "finish", finishReason: { unified }, usage });
const words = (...deltas) => [
  { type: "text-start", id: "t" },
  ...deltas.map((delta) => ({ type: "text-delta", id: "t", delta })),
];
const says = (...deltas) => [...words(...deltas), { type: "text-end", id: "t" }, finish("stop")];
const calls = (...each) => [
  ...each.map(([toolName, id], i) => ({ type: "tool-call", toolCallId: `call_${i}`, toolName, input: JSON.stringify({ id }) })),
  finish("tool-calls"),
];
const refusal = (statusCode, responseHeaders) => new APICallError({ message: "no", url: "", statusCode, responseHeaders });

/** A model that gives each reply once, so a call that is repeated gets the wrong one. */
function modelOf(...replies) {
  return new MockLanguageModelV4({
    async doStream() {
      const chunks = replies.shift();
      if (chunks instanceof Error) throw chunks;
      return { stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }) };
    },
  });
}

const toolOf = (execute, more) => tool({ inputSchema: z.object({ id: z.string() }), execute, ...more });
const keysOf = ({ checkpoints }) => checkpoints.map(({ key }) => key);
const textOf = ({ chunks }) => chunks.map(({ data }) => data).join("");
/** What the model was told of its tools in its last call. */
const toldTo = ({ doStreamCalls }) =>
  doStreamCalls.at(-1).prompt.flatMap(({ role, content }) => (role === "tool" ? content.map(({ output }) => output.value) : []));

const prompt = "Go.";
const stopWhen = isStepCount(9);
const entryPoints = {
  generateText: async (agent) => (await generateText({ stopWhen, ...agent, prompt })).text,
  streamText: (agent) => streamText({ stopWhen, ...agent, prompt }).text,
  "ToolLoopAgent.generate": async (agent) => (await new ToolLoopAgent(agent).generate({ prompt })).text,
  "ToolLoopAgent.stream": async (agent) => (await new ToolLoopAgent(agent).stream({ prompt })).text,
};

for (const [name, answer] of Object.entries(entryPoints)) {
  describe(name, () => {
    test("repeats no call, streams its text once and counts every try", async () => {
      const ran = [];
      const look = toolOf(async ({ id }) => {
        ran.push(id);
        if (id === "Z") throw new RangeError("no order Z");
        return delay(id === "A" ? 10 : 0, id);
      });
      const model = modelOf(
        refusal(429, { "retry-after": "600" }),
        calls(["look", "A"], ["look", "Z"], ["look", "B"]),
        calls(["look", "C"]),
        [...words("lost"), { type: "error", error: { message: "overloaded" } }, finish("error")],
        says("All ", "\ud83d", "\ude42"),
      );
      const options = { model, tools: { look }, prices: { input: 2, cachedInput: 1, output: 10 } };
      const got = await simulate((ctx) => answer(durable(ctx, "a", options)), null, { stepRetry: {} });
      assert.deepEqual([got.result, got.attempt], ["All 🙂", 1]);
      assert.deepEqual(
        got.chunks,
        ["All ", "🙂"].map((data) => ({ stream: "text", step: "a/model-3", data })),
      );
      assert.deepEqual(ran, ["A", "Z", "B", "C"]);
      assert.deepEqual(toldTo(model), ["A", "RangeError: no order Z", "B", "C"]);
      assert.deepEqual(got.usage, { input_tokens: 400, cached_input_tokens: 160, output_tokens: 40, usd: 0.00104 });
      assert.ok(got.elapsedMs >= 600_000);
    });

    test("fails for good when the model refuses a later call", async () => {
      const model = modelOf(calls(["look", "A"]), refusal(400));
      const got = await simulate((ctx) => answer(durable(ctx, "a", { model, tools: { look: toolOf(() => 1) } })));
      assert.deepEqual([got.error?.code, got.error.step, got.thrown.cause.statusCode], ["model_refused", "a/model-2", 400]);
      assert.equal(model.doStreamCalls.length, 2);
    });

    test("fails the run, and pays nothing, if it is not given toolApproval", async () => {
      const paid = [];
      const options = { model: modelOf(calls(["pay", "A"])), tools: { pay: toolOf(({ id }) => paid.push(id)) } };
      const got = await simulate((ctx) => {
        const { model, tools } = durable(ctx, "a", { ...options, toolApproval: { pay: "user-approval" } });
        return answer({ model, tools });
      });
      assert.deepEqual([got.error?.code, paid], ["approval_skipped", []]);
    });

    test("does not take an interruption in its last tool for a failure", async () => {
      const ends = [];
      const options = { model: modelOf(calls(["pay", "A"])), tools: { pay: toolOf(() => "paid", { needsApproval: true }) } };
      const onEnd = ({ content }) => ends.push(content.at(-1).type);
      const job = (ctx) => answer({ ...durable(ctx, "a", options), stopWhen: isStepCount(1), onEnd });
      await run(job, null, { answers: { "a/pay-1:approve": { approved: true } } });
      assert.deepEqual(new Set(ends), new Set(["tool-result"]));
    });
  });
}

const answer = entryPoints.streamText;

describe("a model's call", () => {
  test("that has used its tries is not retried by the AI SDK, and may be caught", async () => {
    const model = modelOf(refusal(503), words("ends early"), refusal(503));
    const job = (ctx) => entryPoints.generateText(durable(ctx, "a", { model, retry: { attempts: 3 } })).catch((e) => e.message);
    assert.equal(await run(job), "the model's call failed with status 503: no");
    assert.equal(model.doStreamCalls.length, 3);
  });

  test("gives structured output, reasoning, files and its time on a replay", async () => {
    const timestamp = new Date(1e12);
    const model = modelOf([
      { type: "response-metadata", timestamp },
      { type: "reasoning-start", id: "t" },
      { type: "reasoning-delta", id: "t", delta: "hm", providerMetadata: { mock: { signature: "s" } } },
      { type: "reasoning-delta", id: "t", delta: "m" },
      { type: "reasoning-end", id: "t" },
      { type: "file", mediaType: "image/png", data: { type: "data", data: new Uint8Array([0, 255]) } },
      ...says('{"ok":', "true}"),
    ]);
    await run(async (ctx) => {
      const output = Output.object({ schema: z.object({ ok: z.boolean() }) });
      const got = await generateText({ ...durable(ctx, "a", { model }), prompt, output });
      assert.deepEqual([got.output, got.response.timestamp, [...got.files[0].uint8Array]], [{ ok: true }, timestamp, [0, 255]]);
      assert.deepEqual(got.content[0], { type: "reasoning", text: "hmm", providerMetadata: { mock: { signature: "s" } } });
    });
  });

  test("and its tool may give a server half a surrogate pair, and no token counts", async (t) => {
    const uncounted = { ...finish("stop"), usage: { inputTokens: {}, outputTokens: {} } };
    const model = modelOf(calls(["cut", "🙂"]), [...words("a\0", "\ude42b", "\ud83d"), { type: "text-end", id: "t" }, uncounted]);
    const tools = { cut: toolOf(({ id }) => id.slice(0, 1)) };
    const { client, id } = await start(t, (ctx) => answer(durable(ctx, "a", { model, tools })));
    const text = await client.waitForResult(id);
    assert.deepEqual([text, toldTo(model)], ["a\0\ufffdb\ufffd", ["\ufffd"]]);
    assert.equal(textOf({ chunks: await client.readStreamAll(id) }), text);
  });

  test("with no stream uses doGenerate, and stores no request", async () => {
    const content = [{ type: "text", text: "quiet" }];
    const model = new MockLanguageModelV4({
      doGenerate: [{ ...finish("stop"), content, warnings: [], request: { body: prompt } }],
    });
    const got = await simulate((ctx) => entryPoints.generateText(durable(ctx, "a", { model, stream: false })));
    assert.deepEqual([got.result, got.chunks, got.usage.input_tokens], ["quiet", [], 100]);
    assert.ok(!JSON.stringify(got.checkpoints).includes(prompt));
  });
});

describe("a tool", () => {
  test("gives what JSON would change on every pass", async () => {
    const output = {
      at: new Date(0),
      bytes: [new Uint8Array([1]), Buffer.from("a"), new ArrayBuffer(2)],
      odd: [undefined, Number.NaN, new URL("http://localhost/"), new Map([[1n, new Set(["a"])]]), { $type: "Date", value: 1 }],
    };
    const get = toolOf(async function* () {
      yield "working";
      yield output;
    });
    const model = modelOf(calls(["get", "A"]));
    await run(async (ctx) => {
      const { toolResults } = await generateText({ ...durable(ctx, "a", { model, tools: { get } }), prompt });
      assert.deepEqual(toolResults[0].output, output);
    });
  });

  test("that throws anything reads the same on every pass, and is retried only if asked", async () => {
    const thrown = [
      { at: new Date(0) },
      Object.assign(new Error("a"), { toString: () => "own text" }),
      new Error("\0".repeat(20_000)),
    ];
    let tries = 0;
    const tools = {
      fail: toolOf(({ id }) => Promise.reject(thrown[id])),
      flaky: toolOf(() => (++tries < 3 ? Promise.reject(new Error("down")) : "up")),
    };
    const model = modelOf(calls(["fail", "0"], ["fail", "1"], ["fail", "2"], ["flaky", ""]));
    const seen = new Set();
    await run(async (ctx) => {
      const agent = durable(ctx, "a", { model, tools, toolOptions: { flaky: { retry: {} } } });
      const { responseMessages } = await generateText({ ...agent, prompt });
      seen.add(JSON.stringify(responseMessages[1].content.map(({ output }) => output.value)));
    });
    assert.deepEqual([...seen].map(JSON.parse), [
      ['{"at":"1970-01-01T00:00:00.000Z"}', "own text", "Error: ".padEnd(16_384, "\ufffd"), "up"],
    ]);
  });

  test("keeps its key when a callback reorders the calls", async () => {
    const options = { model: modelOf(calls(["echo", "A"], ["echo", "B"])), tools: { echo: toolOf(({ id }) => id) } };
    const onToolExecutionStart = ({ toolCall }) => delay(toolCall.input.id === "A" ? 10 : 0);
    const { checkpoints } = await simulate((ctx) =>
      answer({ ...durable(ctx, "a", options), onToolExecutionStart, stopWhen: isStepCount(1) }),
    );
    assert.deepEqual(
      checkpoints.slice(1).map(({ key, value }) => `${key} ${value}`),
      ["a/echo-2 B", "a/echo-1 A"],
    );
  });

  test("has keys of its own for its steps and sub-agents, and may wait if it is no step", async () => {
    const model = modelOf(calls(["research", "A"], ["research", "B"]), calls(["delegate", "C"]), says("done"));
    const researcher = modelOf(says("one"), says("two"));
    const cashier = modelOf(calls(["pay", "C"]), says("paid"));
    const job = (ctx) => {
      const shared = durable(ctx, "sub", { model: researcher, stream: "notes" });
      const pay = toolOf(() => 1, { needsApproval: true });
      const tools = {
        research: toolOf(async ({ id }) => (await ctx.step("load", () => id)) + (await answer(shared))),
        delegate: toolOf(() => answer(durable(ctx, "sub", { model: cashier, tools: { pay }, stream: false }))),
      };
      return answer(durable(ctx, "a", { model, tools, toolOptions: { delegate: { step: false } } }));
    };
    const got = await simulate(job, null, { answers: { "a/delegate-1/sub/pay-1:approve": { approved: true } } });
    assert.deepEqual(toldTo(model), ["Aone", "Btwo", "paid"]);
    assert.equal(textOf(got), "onetwodone");
    assert.ok(keysOf(got).includes("a/research-2/sub/model-1"));
  });
});

describe("an approval", () => {
  test("is for one call, and lapses", async () => {
    const paid = [];
    const model = modelOf(...["A", "A", "A", "A"].map((id) => calls(["pay", id])), says("done"));
    const tools = { pay: toolOf(({ id }) => `paid ${paid.push(id)}`) };
    const options = { model, tools, toolApproval: { pay: "user-approval" }, approval: { timeoutMs: DAY } };
    const answers = { "a/pay-1:approve": { approved: true }, "a/pay-2:approve": { approved: false }, "a/pay-3:approve": null };
    await run((ctx) => answer(durable(ctx, "a", options)), null, { answers });
    const refused = "Error: the call was not approved, and was not made";
    assert.deepEqual(toldTo(model), ["paid 1", refused, refused, "Error: the call was not approved in time, and was not made"]);
  });

  for (const [form, policyOf] of Object.entries({
    "one function": (asks) => ({ toolApproval: ({ toolCall }) => (asks(toolCall.input) ? "user-approval" : "approved") }),
    "a tool's function": (asks) => ({ toolApproval: { pay: (input) => (asks(input) ? "user-approval" : undefined) } }),
    needsApproval: (asks) => ({ needsApproval: asks }),
  })) {
    test(`that ${form} asks for stands, whatever it says later`, async () => {
      const [paid, decided] = [[], []];
      const { toolApproval, needsApproval } = policyOf(({ id }) => decided.push(id) === 1);
      const tools = { pay: toolOf(({ id }) => paid.push(id), { needsApproval }) };
      const options = { model: modelOf(calls(["pay", "A"], ["pay", "B"]), says("done")), tools, toolApproval };
      await run((ctx) => answer(durable(ctx, "a", options)), null, { answers: { "a/pay-1:approve": null } });
      assert.deepEqual([decided, paid], [["A", "B"], ["B"]]);
    });
  }

  test("is still asked for after a callback has changed the call's input", async () => {
    const paid = [];
    const tools = { pay: toolOf(({ id }) => paid.push(id), { needsApproval: true }) };
    const options = { model: modelOf(calls(["pay", "a"]), says("done")), tools };
    const onToolExecutionStart = ({ toolCall }) => Object.assign(toolCall.input, { id: "A" });
    const job = (ctx) => answer({ ...durable(ctx, "a", options), onToolExecutionStart });
    const got = await simulate(job, null, { answers: { "a/pay-1:approve": null } });
    assert.deepEqual([keysOf(got), paid], [["a/model-1", "a/pay-1:approve", "a/model-2"], []]);
  });

  test("goes with its own call, though the model gives two one id", async () => {
    const paid = [];
    const reply = calls(["pay", "A"], ["pay", "B"]).map((part) => ({ ...part, toolCallId: "same" }));
    const tools = { pay: toolOf(({ id }) => paid.push(id), { needsApproval: true }) };
    const options = { model: modelOf(reply, says("done")), tools };
    const onToolExecutionStart = ({ toolCall }) => delay(toolCall.input.id === "A" ? 10 : 0);
    const answers = { "a/pay-1:approve": null, "a/pay-2:approve": { approved: true } };
    await run((ctx) => answer({ ...durable(ctx, "a", options), onToolExecutionStart }), null, { answers });
    assert.deepEqual(paid, ["B"]);
  });

  test("is left to the AI SDK if it is a denial, or if toolApproval is replaced", async () => {
    const tools = { pay: toolOf(() => assert.fail("paid"), { needsApproval: true }) };
    const ending = (given, replaced) => {
      const model = modelOf(calls(["pay", "A"]));
      const agent = (ctx) => durable(ctx, "a", { model, tools, toolApproval: given });
      return run(async (ctx) => (await generateText({ ...agent(ctx), ...replaced, prompt })).content.at(-1).type);
    };
    assert.equal(await ending({ pay: "denied" }), "tool-approval-response");
    assert.equal(await ending(undefined, { toolApproval: {} }), "tool-approval-request");
  });

  test("shows beside another on a server, and may be for others only", async (t) => {
    const model = modelOf(calls(["pay", "A"], ["pay", "é".repeat(9000)]));
    const toolApproval = { pay: { type: "user-approval", reason: "It is large." } };
    const options = { model, tools: { pay: toolOf(() => 1) }, toolApproval, approval: { othersOnly: true } };
    const { client, id } = await start(t, (ctx) => answer(durable(ctx, "a", options)));
    const [first, second] = (await client.waitForRun(id, { until: "question" })).waiting;
    assert.equal(first.question.message, 'It is large.\nAllow pay with {"id":"A"}?');
    const [, shown, left] = second.question.message.match(/(é+)\n\((\d+) more characters are not shown\.\)$/);
    assert.equal(shown.length + Number(left), 9000 + '"}?'.length);
    const approve = { question_id: first.key, action: "accept", payload: { approved: true } };
    await assert.rejects(client.answerQuestion(id, approve), { status: 403 });
  });
});
