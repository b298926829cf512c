import type { LanguageModel, ToolApprovalConfiguration, ToolSet } from "ai";
import type { AskOptions, Context } from "../context.js";
import { Approvals } from "./approvals.js";
import { Keys } from "./keys.js";
import { durableModel, type ModelOptions } from "./model.js";
import type { Model } from "./parts.js";
import { durableTools, type ToolOptions } from "./tools.js";

export interface DurableOptions<Tools extends ToolSet = ToolSet, RuntimeContext = unknown> extends ModelOptions {
  model: LanguageModel;
  tools?: Tools | undefined;
  /** As the AI SDK takes it. A call that needs a person, by this or by its tool's needsApproval, becomes a question. */
  toolApproval?: ToolApprovalConfiguration<NoInfer<Tools>, RuntimeContext> | undefined;
  /** For those questions. A call whose question times out is not approved. */
  approval?: Omit<AskOptions, "signal"> | undefined;
  /** By the tool's name. */
  toolOptions?: { [Name in keyof NoInfer<Tools>]?: ToolOptions } | undefined;
}

/**
 * Make each call of a model and of its tools a step of the run.
 *
 * Spread the result into the options of generateText, streamText or ToolLoopAgent. The steps' keys begin
 * with this one and are numbered in order, so agents that run side by side each need a call of their own.
 */
export function durable<Tools extends ToolSet = Record<never, never>, RuntimeContext = unknown>(
  ctx: Context,
  key: string,
  options: DurableOptions<Tools, RuntimeContext>,
): { model: Model; tools: Tools; toolApproval: ToolApprovalConfiguration<Tools, RuntimeContext> } {
  if (typeof key !== "string") throw new TypeError('give durable a key, as in durable(ctx, "agent", { model, tools })');
  const { model, tools = {}, toolApproval = {}, approval = {}, toolOptions = {} } = options as unknown as DurableOptions;
  const keys = new Keys(key);
  const approvals = new Approvals(ctx, keys, toolApproval, approval);
  return {
    model: durableModel(ctx, keys, model, options),
    tools: durableTools(ctx, approvals, tools, toolOptions) as Tools,
    toolApproval: approvals.configure(tools) as ToolApprovalConfiguration<Tools, RuntimeContext>,
  };
}
