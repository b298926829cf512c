import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { Client } from "tenure";
import { faulty, gather, latch, start, waitsOf } from "./kit.mjs";

test("a run's token follows its stream across broken connections, and opens no other run", async (t) => {
  let tries = 0;
  const { client, id } = await start(t, async (ctx) => {
    await ctx.withOptions({ retry: { initialBackoffMs: 1 } }).step("model", () => {
      ctx.write(++tries);
      if (tries === 1) throw new Error("cut short");
    });
    ctx.write({ event: "mine" }, "data");
    ctx.usage({ usd: undefined });
    return "done";
  });
  const page = new Client({ apiKey: (await client.createRunToken(id, { can: ["follow"] })).secret });
  const [broken, connections] = faulty("cut");
  const events = await gather(page.followStream(id, {}, broken));
  assert.deepEqual(events, [
    { id: "1", event: "chunk", stream: "text", step: "model", data: 1 },
    { id: "2", event: "reset", step: "model" },
    { id: "3", event: "chunk", stream: "text", step: "model", data: 2 },
    { id: "4", event: "chunk", stream: "data", step: null, data: { event: "mine" } },
  ]);
  assert.equal((await connections()).length, 2);
  assert.deepEqual(await page.readStreamAll(id, { limit: 3 }), events);
  assert.deepEqual(await gather(page.followStream(id, { stream: "data" }, { lastEventId: "2" })), events.slice(3));
  assert.equal(await page.waitForResult(id), "done");
  await assert.rejects(page.getRun((await client.startRun({ handler: "echo" })).id), { name: "APIError" });
});

test("chunks share calls, at most ten a second", async (t) => {
  let calls = 0;
  const counting = (url, init) => {
    if (init.body?.includes('"chunk"')) calls++;
    return fetch(url, init);
  };
  const write = async (ctx) => {
    const began = performance.now();
    for (let i = 0; i < 100; i++) ctx.write(await delay(3, i));
    return performance.now() - began;
  };
  const { client, id } = await start(t, (ctx) => ctx.step("model", () => write(ctx)), { worker: { fetch: counting } });
  const ms = await client.waitForResult(id);
  assert.equal((await client.readStreamAll(id)).length, 100);
  assert.ok(calls <= ms / 100 + 3, `${calls} calls in ${ms} ms`);
});

test("a start with a key joins the open run, which gets its event", async (t) => {
  const said = latch();
  const { client } = await start(t, (ctx, input) => input && said.then(() => ctx.takeEvents("said", "say")));
  const say = (payload) => client.startRun({ handler: "job", input: true, key: "customer-17", event: { name: "say", payload } });
  const [first, second] = [await say("hello"), await say("bye")];
  said.open();
  assert.deepEqual([second.id, second.joined], [first.id, true]);
  assert.deepEqual(await client.waitForResult(first.id), ["hello", "bye"]);
});

test("an event that the last pass never asked for goes to a successor", async (t) => {
  let deafRun;
  const { client } = await start(t, (ctx, input) => (input && ctx.runId !== deafRun ? ctx.waitForEvent("say") : "unheard"));
  const conversation = { handler: "job", input: true, key: "customer-17" };
  const { id } = await client.startRun(conversation);
  await waitsOf(client, id);
  deafRun = id;
  await client.startRun({ ...conversation, event: { name: "say", payload: "hello" } });
  assert.equal(await client.waitForResult(id), "hello");
  assert.equal((await client.getRun(id)).result, "unheard");
});
