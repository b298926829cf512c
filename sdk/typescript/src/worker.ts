import { Client } from "./client.js";
import type { Context } from "./context.js";
import type { Logger } from "./pass.js";
import { node, onAbort } from "./platform.js";
import { type Served, Serving } from "./serving.js";
import type { ClientOptions } from "./settings.js";

export interface WorkerOptions extends ClientOptions {
  /** Shown in the runs' histories. The host's name and the process id by default. */
  name?: string | undefined;
  /** How many runs of each handler are worked on at once. 8 by default. */
  concurrency?: number | undefined;
  /** How long steps in flight get to finish when the worker stops. 20 seconds by default. */
  drainTimeoutMs?: number | undefined;
  /** The console by default. */
  logger?: Logger | undefined;
}

export interface HandlerOptions {
  /** Raise it when a schema changes, or the order or meaning of steps does. 1 by default. */
  version?: number | undefined;
  /** Shown to people, and to models if mcp is set. */
  description?: string | undefined;
  /** Offer the handler as an MCP task tool. */
  mcp?: boolean | undefined;
  /** JSON Schema, which the server checks. Without one, any JSON is taken. */
  inputSchema?: object | undefined;
  outputSchema?: object | undefined;
  /** Between two waits. 3 by default. */
  maxAttempts?: number | undefined;
  /** The pause after a failure doubles from the one to the other. 1 and 60 seconds by default. */
  initialBackoffMs?: number | undefined;
  maxBackoffMs?: number | undefined;
  /** How long the worker may be silent before a run goes to another. 30 seconds by default. */
  leaseMs?: number | undefined;
}

type HandlerFunction<Input> = (ctx: Context, input: Input) => unknown;

/** Works on the runs of its handlers. It needs only the server's URL and a key with run_work. */
export class Worker {
  readonly #options: WorkerOptions;
  readonly #handlers = new Map<string, Served>();

  constructor(options: WorkerOptions = {}) {
    const { concurrency = 8 } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1)
      throw new RangeError(`concurrency is ${concurrency}, and must be a whole number from 1`);
    this.#options = options;
  }

  /** Serve a function under that name. What it returns is the run's result. */
  handler<Input = unknown>(name: string, call: HandlerFunction<Input>): this;
  handler<Input = unknown>(name: string, options: HandlerOptions, call: HandlerFunction<Input>): this;
  handler(name: string, ...rest: [HandlerFunction<unknown>] | [HandlerOptions, HandlerFunction<unknown>]): this {
    const [options, call] = rest.length === 1 ? [{} as HandlerOptions, rest[0]] : rest;
    const { version = 1 } = options;
    if (typeof call !== "function") throw new TypeError(`the last argument of handler "${name}" must be its function`);
    if (this.#handlers.has(`${name} ${version}`))
      throw new TypeError(`the worker already has version ${version} of handler "${name}"`);
    const seconds = (ms: number | undefined) => (ms === undefined ? undefined : ms / 1000);
    const registration = {
      version,
      description: options.description,
      mcp: options.mcp,
      input_schema: options.inputSchema,
      output_schema: options.outputSchema,
      retry: {
        max_attempts: options.maxAttempts,
        initial_seconds: seconds(options.initialBackoffMs),
        max_seconds: seconds(options.maxBackoffMs),
      },
      lease_seconds: seconds(options.leaseMs),
    };
    this.#handlers.set(`${name} ${version}`, { name, registration, call });
    return this;
  }

  /**
   * Register the handlers and work until the signal aborts or the process gets SIGINT or SIGTERM.
   *
   * Each run in hand then finishes its step and is given back, which uses no attempt. This
   * waits for a server that is down, and rejects with APIError if it refuses a handler or the key.
   */
  async run({ signal }: { signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#handlers.size === 0) throw new TypeError("the worker has no handlers");
    const { name, concurrency = 8, drainTimeoutMs = 20_000, logger = console, bigIntegers = false } = this.#options;
    const host = node?.getBuiltinModule?.("node:os").hostname() ?? "javascript";
    const serving = new Serving({
      client: new Client(this.#options),
      name: name ?? `${host}:${node?.pid ?? 0}`,
      concurrency,
      drainTimeoutMs,
      logger,
      bigIntegers,
    });

    const listen = (how: "on" | "off") => {
      for (const name of ["SIGINT", "SIGTERM"]) node?.[how]?.(name, stop);
    };
    const stop = () => {
      listen("off"); // A second signal ends the process.
      serving.stop();
    };
    listen("on");
    const forget = onAbort(signal, stop);
    try {
      await serving.run([...this.#handlers.values()]);
    } finally {
      listen("off");
      forget();
    }
  }
}
