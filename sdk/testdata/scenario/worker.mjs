// The scenario of sdk/workers_test.go. A step notes its key in DIR/effects, and stays while DIR/hold-KEY exists.
// IDLE_HANDLERS adds that many handlers that do nothing.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { Worker } from "tenure";

const form = { type: "object", properties: { name: { type: "string" } }, required: ["name"] };

async function scenario(ctx, { dir }) {
  const step = (key) =>
    ctx.step(key, async () => {
      appendFileSync(`${dir}/effects`, `${key}\n`);
      while (existsSync(`${dir}/hold-${key}`)) await delay(10);
      return key;
    });

  let done = "";
  for (const key of "ab") done += await step(key);
  const { name } = await ctx.ask("name", "Who is it for?", form);
  for (const key of "cde") done += await step(key);
  return { done, name, traceparent: ctx.traceparent };
}

const worker = new Worker({ concurrency: 2 }).handler("scenario", { mcp: true, leaseMs: 3000, initialBackoffMs: 10 }, scenario);
for (let i = 0; i < Number(process.env.IDLE_HANDLERS ?? 0); i++) worker.handler(`idle-${i}`, () => i);
await worker.run();
