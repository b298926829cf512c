// What users write, for tsc, which also reports an error that is expected and not found.
import {
  type Answer,
  APIError,
  type AskedQuestion,
  type Client,
  type Context,
  type HandlerOptions,
  RetryAfter,
  type Run,
  type RunSummary,
  Worker,
} from "tenure";
import type { HistoryEntry } from "tenure/models";
import { run } from "tenure/testing";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly that type. */
declare function typed<Want>(): <Got>(value: Got, ...same: Same<Got, Want> extends true ? [] : [never]) => void;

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

const order = z.object({ id: z.string(), count: z.number().default(1), at: z.iso.datetime().transform((at) => new Date(at)) });
const approval = z.object({ ok: z.boolean() });
const form = { type: "object" };

worker.handler(
  "inferred",
  { inputSchema: order, outputSchema: z.object({ status: z.enum(["paid", "declined"]) }) },
  async (ctx, input) => {
    typed<{ id: string; count: number; at: Date }>()(input);
    typed<{ ok: boolean } | null>()(await ctx.ask("a", "OK?", approval));
    typed<Record<string, unknown> | null>()(await ctx.ask("b", "OK?", form));
    const [first, second] = await ctx.askAll([
      { key: "c", message: "OK?", schema: approval },
      { key: "d", message: "Who?", schema: z.object({ name: z.string() }), timeoutMs: 5 },
    ]);
    typed<Answer<{ ok: boolean }>>()(first);
    typed<Answer<{ name: string }>>()(second);
    typed<Answer<{ ok: boolean }>[]>()(await ctx.askAll(["e", "f"].map((key) => ({ key, message: "OK?", schema: approval }))));
    return { status: "paid" };
  },
);
worker.handler("lists", { outputSchema: z.object({ ids: z.array(z.number()) }) }, async (_ctx) => ({ ids: [1, 2] }));
worker.handler("list", { outputSchema: z.array(approval) }, () => [{ ok: true }]);
// @ts-expect-error The result does not fit the output schema.
worker.handler("wrong result", { outputSchema: approval }, async () => ({ ok: "yes" }));
// @ts-expect-error The input has no such field.
worker.handler("wrong input", { inputSchema: order }, (_ctx, input) => input.name);
// @ts-expect-error The schema does not give what the function takes.
worker.handler("wrong function", { inputSchema: order }, (_ctx, input: { id: number }) => input.id);

// A JSON Schema has no type, so the input's is still the caller's word.
declare const options: HandlerOptions;
worker.handler<{ id: string }>("stated", { inputSchema: form, outputSchema: form }, (_ctx, { id }) => id);
worker.handler("annotated", { inputSchema: form }, (_ctx, input: { id: string }) => input.id);
worker.handler("shared options", options, (_ctx, input: { id: string }) => input.id);
worker.handler("unstated", { inputSchema: form }, (_ctx, input) => typed<unknown>()(input));

export function serve<Input>(call: (ctx: Context, input: Input) => Promise<void>): void {
  worker.handler("generic", options, call);
  worker.handler<Input>("generic too", { inputSchema: form }, call);
}

export async function questions(ctx: Context, list: AskedQuestion[]): Promise<void> {
  typed<Answer[]>()(await ctx.askAll(list));
  typed<Answer<{ ok: boolean }>[]>()(await ctx.askAll<{ ok: boolean }>(list));
  typed<Answer<{ ok: boolean }>[]>()(await ctx.askAll<{ ok: boolean }>([{ key: "a", message: "OK?", schema: form }]));
}

interface Tree {
  name: string;
  note?: string;
  extra: unknown;
  children: Tree[];
}
type JsonValue = string | number | boolean | null | JsonValue[] | { [key: string]: JsonValue };
declare const tree: Tree;
declare const json: JsonValue;
declare class Invoice {
  total: number;
  due: Date;
  pay(): void;
}

export async function results(ctx: Context): Promise<void> {
  const at = await ctx.step("date", () => new Date());
  typed<string>()(at);
  await ctx.sleep("until", at);
  typed<{ total: number; due: string }>()(await ctx.step("instance", async () => new Invoice()));
  typed<{ at: string[] }>()(await ctx.step("nested", async (_signal) => ({ at: [new Date()] })));
  typed<string | null>()(await ctx.step("found", () => ["a"].find(Boolean)));
  typed<[number, string]>()(await ctx.step("tuple", (): [number, Date] => [1, new Date()]));
  typed<Tree>()(await ctx.step("recursive", () => tree));
  typed<JsonValue>()(await ctx.step("json", () => json));
  typed<unknown>()(await ctx.step("unknown", (): unknown => 1));
  typed<ReturnType<typeof JSON.parse>>()(await ctx.step("any", () => JSON.parse("1")));
  typed<never>()(await ctx.step("binary", () => new Uint8Array()));
  // @ts-expect-error JSON gives a string.
  (await ctx.step<Date>("stated", () => new Date())).getTime();
  return ctx.step("nothing", async () => {});
}

export async function literals(ctx: Context): Promise<{ kind: "a" | "b" }> {
  const kind: "a" | "b" = await ctx.step("kind", () => "a");
  return kind === "a" ? ctx.step("object", async () => ({ kind: "b" })) : await ctx.step("signal", (_signal) => ({ kind: "a" }));
}

export function once<T>(ctx: Context, work: () => Promise<T>): Promise<T> {
  return ctx.step("generic", work).catch(() => ctx.step("again", (_signal) => work()));
}

export async function wrapped<T extends { id: string }>(ctx: Context, item: T): Promise<[{ item: T }, T[], T | undefined]> {
  return [
    await ctx.step("a", () => ({ item })),
    await ctx.step("b", async () => [item]),
    await ctx.step<T | undefined>("c", () => item),
  ];
}

export async function journal(ctx: Context): Promise<void> {
  const { name } = await ctx.waitForAny("next", ["paid", "cancelled"], { signal: ctx.signal });
  typed<"paid" | "cancelled">()(name);
  typed<number[]>()(await ctx.children<number>("fan", "double", new Set([1, 2]), { concurrency: 2 }));
  ctx.withOptions({ retry: { attempts: 8 } }).undo("charge", (charge: { id: string }) => charge.id);
  // @ts-expect-error A bare number has no unit.
  throw new RetryAfter(20);
}

export async function tests(): Promise<void> {
  const handler = async (_ctx: Context, input: z.output<typeof order>) => ({ at: input.at });
  typed<{ at: string }>()(await run(handler, { id: "a", at: "2030-01-01T00:00:00Z" }, { inputSchema: order }));
  // @ts-expect-error The input is not the handler's.
  await run(handler, { id: 1 });
}
