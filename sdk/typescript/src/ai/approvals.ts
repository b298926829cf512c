import type { ToolApprovalConfiguration, ToolApprovalStatus, ToolSet } from "ai";
import type { AskOptions, Context } from "../context.js";
import { PermanentError, WaitTimeout } from "../errors.js";
import { cleanText } from "../report.js";
import type { Keys } from "./keys.js";

type Configuration = ToolApprovalConfiguration<ToolSet, unknown>;
type Policy = ToolApprovalStatus | (() => ToolApprovalStatus | PromiseLike<ToolApprovalStatus>);

export interface ToolCall {
  toolName: string;
  toolCallId: string;
  input: unknown;
}

/** A call that the AI SDK has been told to make. */
export interface Plan {
  key: string;
  input: unknown;
  /** Set if a person must approve it first. */
  question?: string;
}

/** The AI SDK was given the tools of `durable` without its toolApproval. */
export class ApprovalSkipped extends PermanentError {
  constructor(toolName: string) {
    super(
      "approval_skipped",
      `"${toolName}" was called without the toolApproval that durable returned: give that to the AI SDK too`,
    );
  }
}

const FORM = { type: "object", properties: { approved: { type: "boolean" } }, required: ["approved"] };
// Under the server's limit on a question.
const MESSAGE_BYTES = 16_000;

/**
 * Turns the AI SDK's approvals into questions.
 *
 * The SDK decides on calls one at a time, in the model's order, and then executes them together. So a call
 * gets its key as it is decided on, and its question is put as it is executed, beside those of the others.
 */
export class Approvals {
  readonly #ctx: Context;
  readonly #keys: Keys;
  readonly #given: Configuration;
  readonly #options: AskOptions;
  /** By the tool's name and the call's id, which a model may repeat. */
  readonly #plans = new Map<string, Plan[]>();

  constructor(ctx: Context, keys: Keys, given: Configuration, options: AskOptions) {
    this.#ctx = ctx;
    this.#keys = keys;
    this.#given = given;
    this.#options = options;
  }

  /** Gives a configuration of the same form as the user's, so that the SDK checks the tools' contexts as it would. */
  configure(tools: ToolSet): Configuration {
    const given = this.#given;
    if (typeof given === "function") {
      return (options) => this.#decide(tools, options.toolCall, () => given(options));
    }
    const configured: typeof given = {};
    for (const [toolName, { needsApproval }] of Object.entries(tools)) {
      const own = Object.hasOwn(given, toolName) ? given[toolName] : undefined;
      configured[toolName] = (input, options) => {
        const { toolCallId, messages, toolContext: context } = options;
        const ofTool =
          typeof needsApproval === "function"
            ? async () => statusOf(await needsApproval(input, { toolCallId, messages, context }))
            : statusOf(needsApproval);
        const policy = typeof own === "function" ? () => own(input, options) : (own ?? ofTool);
        return this.#decide(tools, { toolName, toolCallId, input }, policy);
      };
    }
    return configured;
  }

  /** Gives the plan of a call that is being executed. */
  take(call: ToolCall): Plan {
    const { toolName, input } = call;
    const plans = this.#plans.get(idOf(call)) ?? [];
    // A callback may have replaced the input. The index is then -1, which takes the latest plan.
    const index = plans.findIndex((plan) => plan.input === input);
    const [plan] = plans.splice(index, 1);
    if (plan) return plan;
    // The SDK has not been given this configuration. It has applied the tool's needsApproval, but cannot know of the user's.
    if (typeof this.#given === "function" || Object.hasOwn(this.#given, toolName)) throw new ApprovalSkipped(toolName);
    return { key: this.#keys.next(toolName), input };
  }

  /** Rejects, with what the model is to be told, unless the call may go ahead. */
  async require({ key, question }: Plan): Promise<void> {
    if (question === undefined) return;
    const answer = await this.#ctx.ask(`${key}:approve`, question, FORM, this.#options).catch((error: unknown) => {
      throw error instanceof WaitTimeout ? new Error("the call was not approved in time, and was not made") : error;
    });
    if (answer?.approved !== true) throw new Error("the call was not approved, and was not made");
  }

  async #decide(tools: ToolSet, call: ToolCall & { providerExecuted?: boolean }, policy: Policy): Promise<ToolApprovalStatus> {
    const key = this.#keys.next(call.toolName);
    // A function might decide otherwise on a later pass, and so let through a call that a person refused.
    const decided = typeof policy === "function" ? await this.#ctx.step(`${key}:policy`, async () => policy()) : policy;
    const status = decided ?? "not-applicable";
    const { type, reason } = typeof status === "string" ? { type: status, reason: undefined } : status;
    if (type === "denied" || call.providerExecuted || !tools[call.toolName]?.execute) return status;
    const asks = type === "user-approval";
    const id = idOf(call);
    const plan = { key, input: call.input, question: asks ? messageOf(call, reason) : undefined };
    this.#plans.set(id, [...(this.#plans.get(id) ?? []), plan]);
    return asks ? "not-applicable" : status;
  }
}

function statusOf(needsApproval: boolean | undefined): ToolApprovalStatus {
  return needsApproval ? "user-approval" : "not-applicable";
}

function idOf({ toolName, toolCallId }: ToolCall): string {
  return JSON.stringify([toolName, toolCallId]);
}

function messageOf({ toolName, input }: ToolCall, reason: string | undefined): string {
  // An input schema may have made bigints of the model's JSON.
  const json = JSON.stringify(input, (_, item: unknown) => (typeof item === "bigint" ? `${item}` : item));
  const text = `${reason ? `${reason}\n` : ""}Allow ${toolName} with ${json}?`;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MESSAGE_BYTES));
  return cleanText(text, read) + (read < text.length ? `\n(${text.length - read} more characters are not shown.)` : "");
}
