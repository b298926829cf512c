import type { Context } from "./context.js";
import type { Limit, RegisterHandlerParams, Trigger } from "./models.js";
import { type ErrorClass, Reviver } from "./revival.js";
import { jsonSchemaOf, shownSchemaOf, validate } from "./schema.js";
import { checkStepOptions, type Retry, type StepOptions } from "./steps.js";

export interface HandlerOptions {
  /** Raise it when a schema changes, or the order or meaning of steps does. 1 by default. */
  version?: number | undefined;
  /** Shown to people, and to models if mcp is set. */
  description?: string | undefined;
  /** Offer the handler as an MCP tool. */
  mcp?: boolean | undefined;
  /** A Standard Schema, such as zod's, or a JSON Schema. Without one, any JSON is taken. */
  inputSchema?: object | undefined;
  outputSchema?: object | undefined;
  /** Between two waits. 3 by default. */
  maxAttempts?: number | undefined;
  /** The pause after a failure doubles from the one to the other. 1 and 60 seconds by default. */
  initialBackoffMs?: number | undefined;
  maxBackoffMs?: number | undefined;
  /** How long the worker may be silent before a run goes to another. 30 seconds by default. */
  leaseMs?: number | undefined;
  /** A run is held back until each has room for it. */
  limits?: readonly Limit[] | undefined;
  /** What starts a run, with a TriggerInput. The worker's key needs run_start on this handler, and run_read on what it watches. */
  on?: readonly Trigger[] | undefined;
  /** Starts a run at those times, such as "0 2 * * *". The worker's key needs run_start on this handler. */
  cron?: string | undefined;
  /** That of cron, such as "Europe/Paris". UTC by default. */
  timezone?: string | undefined;
  /** For each step that has no retry of its own. */
  stepRetry?: Retry | undefined;
  /** A step's stored failure comes back as one of these, even in a process that has not yet seen it thrown. */
  errorClasses?: readonly ErrorClass[] | undefined;
}

/** The input of a run that a trigger started. It describes the run that was watched. */
export interface TriggerInput {
  event: Trigger["event"];
  run_id: string;
  handler: string;
  status: string;
  /** For run.failed. */
  error?: { code: string; message: string };
  /** These two are for question.opened. */
  question_id?: string;
  message?: string;
}

export type HandlerFunction<Input, Result = unknown> = (ctx: Context, input: Input) => Result | Promise<Result>;

/** A handler, and what the server is told of it. */
export interface Handler {
  name: string;
  version: number;
  registration: RegisterHandlerParams;
  stepOptions: StepOptions;
  reviver: Reviver;
  call(ctx: Context, input: unknown): Promise<unknown>;
}

export function handlerKey(name: string, version: number): string {
  return `${name} ${version}`;
}

export function defineHandler(
  name: string,
  options: HandlerOptions,
  call: HandlerFunction<unknown>,
  warn: (message: string) => void,
): Handler {
  const { version = 1, inputSchema, outputSchema, errorClasses = [] } = options;
  if (typeof call !== "function") throw new TypeError(`the last argument of handler "${name}" must be its function`);
  const stepOptions = { retry: options.stepRetry };
  checkStepOptions(stepOptions);
  const seconds = (ms: number | undefined) => (ms === undefined ? undefined : ms / 1000);
  return {
    name,
    version,
    registration: {
      version,
      description: options.description,
      mcp: options.mcp,
      input_schema:
        options.mcp && inputSchema ? shownSchemaOf(inputSchema, `the MCP tool "${name}"`) : jsonSchemaOf(inputSchema, "input"),
      output_schema: jsonSchemaOf(outputSchema, "output"),
      retry: {
        max_attempts: options.maxAttempts,
        initial_seconds: seconds(options.initialBackoffMs),
        max_seconds: seconds(options.maxBackoffMs),
      },
      lease_seconds: seconds(options.leaseMs),
      limits: options.limits && [...options.limits],
      on: options.on && [...options.on],
      cron: options.cron,
      timezone: options.timezone,
    },
    stepOptions,
    reviver: new Reviver(errorClasses, warn),
    async call(ctx, input) {
      const result = await call(ctx, await validate(inputSchema, input, "invalid_input", "the input"));
      return validate(outputSchema, result, "invalid_result", "the handler's result");
    },
  };
}
