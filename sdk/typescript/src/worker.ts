import { Client } from "./client.js";
import { defineHandler, type Handler, type HandlerFunction, type HandlerOptions, handlerKey } from "./handler.js";
import type { Logger } from "./host.js";
import { node, onAbort } from "./platform.js";
import type { ErrorClass } from "./revival.js";
import type { OutputOf, StandardSchema } from "./schema.js";
import { Serving } from "./serving.js";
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
  /** Added to the errorClasses of each handler. */
  errorClasses?: readonly ErrorClass[] | undefined;
}

/** A result is inferred as a constant, to keep its literal types. That makes its arrays readonly, which must be allowed. */
type Frozen<T> = T extends (...args: never[]) => unknown
  ? T
  : T extends object
    ? { readonly [Key in keyof T]: Frozen<T[Key]> }
    : T;

/** Works on the runs of its handlers. It needs only the server's URL and a key with run_work. */
export class Worker {
  readonly #options: WorkerOptions;
  readonly #handlers = new Map<string, Handler>();

  constructor(options: WorkerOptions = {}) {
    const { concurrency = 8 } = options;
    if (!Number.isInteger(concurrency) || concurrency < 1)
      throw new RangeError(`concurrency is ${concurrency}, and must be a whole number from 1`);
    this.#options = options;
  }

  /** Serve a function under that name. What it returns is the run's result. */
  handler<Input = unknown>(name: string, call: HandlerFunction<Input>): this;
  /** The types of the input and the result are inferred from Standard Schemas. */
  handler<Input = unknown, InputSchema = undefined, Takes = unknown, const Result extends Frozen<Takes> = Frozen<Takes>>(
    name: string,
    options: HandlerOptions & {
      inputSchema?: InputSchema | object | undefined;
      outputSchema?: StandardSchema<Takes, unknown> | object | undefined;
    },
    call: HandlerFunction<OutputOf<InputSchema, Input>, Result>,
  ): this;
  handler(name: string, ...rest: [HandlerFunction<never>] | [HandlerOptions, HandlerFunction<never>]): this {
    const [options, call] = rest.length === 1 ? [{} as HandlerOptions, rest[0]] : rest;
    const { version = 1 } = options;
    if (this.#handlers.has(handlerKey(name, version)))
      throw new TypeError(`the worker already has version ${version} of handler "${name}"`);
    const { logger = console } = this.#options;
    const errorClasses = [...(this.#options.errorClasses ?? []), ...(options.errorClasses ?? [])];
    const warn = (message: string) => logger.warn(`handler ${name}: ${message}`);
    this.#handlers.set(
      handlerKey(name, version),
      defineHandler(name, { ...options, errorClasses }, call as HandlerFunction<unknown>, warn),
    );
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
      handlers: new Map(this.#handlers),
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
      await serving.run();
    } finally {
      listen("off");
      forget();
    }
  }
}
