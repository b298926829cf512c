// What users write, for tsc, which also reports an error that is expected and not found.
import { APIError, type Client, type Run, type RunSummary, Worker } from "tenure";
import type { HistoryEntry } from "tenure/models";

export const worker = new Worker({ concurrency: 2 }).handler<{ count: number }>("job", { version: 2 }, async (ctx, input) => {
  const text: string = await ctx.step("text", async () => `${input.count} items`);
  // @ts-expect-error A question may be declined.
  return (await ctx.ask<{ ok: boolean }>("a", text, {})).ok;
});

export async function calls(client: Client): Promise<[RunSummary[], HistoryEntry[]]> {
  const run: Run = await client.startRun(
    { handler: "echo", input: { any: ["json"] }, start_at: new Date() },
    { timeoutMs: 5000 },
  );
  await client.raiseExecutionEvent(run.id, { name: "go" }).catch((error) => error instanceof APIError && error.problem.errors);
  // @ts-expect-error There is no such status.
  await client.listRuns({ status: "finished" });
  // @ts-expect-error The handler is missing.
  await client.startRun({ input: 1 });
  // @ts-expect-error There may be no work.
  (await client.acquireLease({ handler: "job" })).run_id;
  const entries: HistoryEntry[] = [];
  for await (const entry of client.followRunHistory(run.id)) entries.push(entry);
  return [await client.listRunsAll({ status: "failed" }, { maxItems: 10 }), entries];
}
