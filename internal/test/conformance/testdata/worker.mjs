// Handlers whose zod schemas hosts cannot take as they are.
import { Worker } from "tenure";
import { z } from "zod";

const tree = z.object({
  name: z.string(),
  get children() {
    return z.array(tree);
  },
});
const payment = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("card"), number: z.string() }),
  z.object({ kind: z.literal("cash") }),
]);
const schemas = {
  zod_tree: tree,
  zod_union: payment,
  zod_both: z.intersection(z.object({ note: z.string() }), payment),
  zod_loose: z.object({ anything: z.any(), json: z.json(), when: z.date(), pair: z.tuple([z.string(), z.unknown()]), tree }),
};

const worker = new Worker();
for (const [name, inputSchema] of Object.entries(schemas)) {
  worker.handler(name, { mcp: true, inputSchema }, (_, input) => input);
}
worker.handler("zod_questions", { mcp: true }, async (ctx) => {
  await ctx.ask("confirm", "Go on?", { type: "object" });
  return ctx.ask("pick", "Which?", z.object({ id: z.uuid(), sizes: z.array(z.literal([1, 2, 3])) }));
});
await worker.run();
