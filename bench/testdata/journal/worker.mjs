// The handlers of bench/journal_test.go.
import { Worker } from "tenure";

const form = { type: "object", properties: { ok: { type: "boolean" } } };
const upTo = (n) => Array.from({ length: n }, (_, i) => i);

await new Worker({ concurrency: 16 })
  .handler("agent", async (ctx, { steps, size, every }) => {
    for (let i = 1; i <= steps; i++) {
      await ctx.step(`step-${i}`, () => "x".repeat(size));
      if (i % every === 0) await ctx.ask(`ask-${i}`, "Go on?", form);
    }
  })
  .handler("part", (_, n) => n)
  .handler("fan_out", async (ctx, n) => (await ctx.children("parts", "part", upTo(n))).length)
  .handler("gather", async (ctx, n) => (await Promise.all(upTo(n).map((i) => ctx.child(`part-${i}`, "part", i)))).length)
  .run();
