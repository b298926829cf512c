import type { ToolExecutionOptions, ToolSet } from "ai";
import type { Context } from "../context.js";
import { Interrupted } from "../errors.js";
import { cleanText } from "../report.js";
import { LONGEST_TEXT } from "../revival.js";
import { fullKey, runUnderKey } from "../scope.js";
import type { StepOptions } from "../steps.js";
import { ApprovalSkipped, type Approvals } from "./approvals.js";
import { pack, unpack } from "./values.js";

/** How a tool's calls are run. Each has one try unless `retry` is set here. */
export interface ToolOptions extends StepOptions {
  /** If false, the tool is not a step. It runs on every pass as the handler does, and may take steps and waits of its own. */
  step?: boolean | undefined;
}

type CallOptions = ToolExecutionOptions<unknown>;
type Execute = (input: unknown, options: CallOptions) => unknown;

/**
 * Carries an error that is not the tool's out of the AI SDK's loop.
 *
 * The SDK catches whatever a tool throws, and would go on as if the tool had failed.
 * It first makes text of the error for the model, and that is where the cause is thrown.
 */
class LoopExit extends Interrupted {
  override toString(): never {
    throw this.cause;
  }
}

export function durableTools(
  ctx: Context,
  approvals: Approvals,
  tools: ToolSet,
  toolOptions: Record<string, ToolOptions | undefined>,
): ToolSet {
  const unknown = Object.keys(toolOptions).find((name) => !tools[name]?.execute);
  if (unknown !== undefined) throw new TypeError(`toolOptions names "${unknown}", which is not a tool with an execute function`);
  const wrapped = Object.entries(tools).map(([toolName, tool]) => {
    const work = (tool.execute as Execute | undefined)?.bind(tool);
    if (!work) return [toolName, tool];
    const run = runnerOf(ctx, work, toolOptions[toolName] ?? {});
    const execute: Execute = async (input, options) => {
      try {
        const plan = approvals.take({ toolName, toolCallId: options.toolCallId, input });
        await approvals.require(plan);
        return await run(plan.key, input, options);
      } catch (error) {
        throw error instanceof Interrupted || error instanceof ApprovalSkipped
          ? new LoopExit(error.message, { cause: error })
          : error;
      }
    };
    return [toolName, { ...tool, execute }];
  });
  return Object.fromEntries(wrapped);
}

function runnerOf(ctx: Context, work: Execute, { step = true, retry = { attempts: 1 }, timeoutMs }: ToolOptions) {
  const stepping = ctx.withOptions({ retry, timeoutMs });
  return async (key: string, input: unknown, options: CallOptions): Promise<unknown> => {
    const full = fullKey(key);
    const call = (signal: AbortSignal) => {
      const abortSignal = options.abortSignal ? AbortSignal.any([signal, options.abortSignal]) : signal;
      return runUnderKey(full, async () => outputOf(await work(input, { ...options, abortSignal })));
    };
    if (!step) return call(ctx.signal);
    return unpack(await stepping.step(key, (signal) => call(signal).then(pack, throwStorable)));
  };
}

/** The output of a tool that yields is its last value. */
async function outputOf(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}

/** Replaces an error whose stored copy would read differently to the model. */
function throwStorable(thrown: unknown): never {
  const isText = thrown instanceof Error || typeof thrown === "string";
  const text = cleanText(isText ? thrown : thrown == null ? "unknown error" : JSON.stringify(thrown), LONGEST_TEXT);
  if (thrown instanceof Error && text === Error.prototype.toString.call(thrown)) throw thrown;
  // An error with no name reads as its message alone.
  throw Object.assign(new Error(text, { cause: thrown }), { name: "" });
}
