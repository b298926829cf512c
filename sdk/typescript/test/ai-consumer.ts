// What users of tenure/ai write, for tsc.
import { generateText, type LanguageModel, Output, streamText, ToolLoopAgent, tool } from "ai";
import type { Context } from "tenure";
import { durable } from "tenure/ai";
import { z } from "zod";

const tools = {
  pay: tool({ inputSchema: z.object({ amount: z.number() }), execute: async () => ({ at: new Date() }) }),
};

export async function agents(ctx: Context, model: LanguageModel): Promise<[Date | undefined, boolean, string]> {
  const agent = durable(ctx, "agent", {
    model,
    tools,
    toolApproval: { pay: ({ amount }) => (amount > 100 ? "user-approval" : "approved") },
    toolOptions: { pay: { retry: { attempts: 2 } } },
  });
  // @ts-expect-error There is no such tool.
  durable(ctx, "typo", { model, tools, toolApproval: { pya: "user-approval" } });
  const { staticToolResults } = await generateText({ ...agent, prompt: "Pay." });
  const output = Output.object({ schema: z.object({ paid: z.boolean() }) });
  const { paid } = (await new ToolLoopAgent({ ...agent, output }).generate({ prompt: "Pay." })).output;
  const plain = durable(ctx, "plain", { model });
  return [staticToolResults[0]?.output.at, paid, await streamText({ ...plain, prompt: "Hello." }).text];
}
