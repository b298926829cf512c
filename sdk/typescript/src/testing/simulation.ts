import { defineHandler, type HandlerFunction, type HandlerOptions } from "../handler.js";
import type { Host, Logger, Probe } from "../host.js";
import { JournalCache } from "../journal.js";
import { parse, stringify } from "../json.js";
import type { RunError } from "../models.js";
import { Pass } from "../pass.js";
import { randomHex } from "../platform.js";
import { MemoryJournal } from "./memory-journal.js";
import { type Chunk, sumOf, type Usage } from "./memory-output.js";
import { MemoryServer } from "./memory-server.js";
import { type ChildEnd, type Givens, World } from "./world.js";

/** What is given to a run under test, beside the options that its handler is served with. */
export interface TestOptions extends HandlerOptions, Givens {
  /** By the handler's name: its function or a stand-in, alone or with options of its own. */
  children?: Record<string, HandlerFunction<never> | (TestOptions & { handler: HandlerFunction<never> })> | undefined;
  /** How often time may be moved on, so that a handler which polls for ever fails. 1,000 by default. */
  maxTimeSkips?: number | undefined;
  bigIntegers?: boolean | undefined;
  /** None by default. */
  logger?: Logger | undefined;
}

/** A run under test that has ended. */
export interface TestRun<Result = unknown> {
  id: string;
  status: "succeeded" | "failed";
  result: Result | null;
  error: RunError | null;
  /** What the handler threw, if the run failed. */
  thrown: unknown;
  attempt: number;
  /** Of virtual time. */
  elapsedMs: number;
  /** The steps and waits that are over, in the order that they ended. Only a step has tries. */
  checkpoints: { key: string; value: unknown; tries: number | undefined; usage: Usage }[];
  /** What a reader is left with: the chunks of all streams, less those of tries that were repeated. */
  chunks: Chunk[];
  /** With that of its children. */
  usage: Usage;
  /** Set if the handler called continueAs. The successor is not run. */
  continuedAs: { input: unknown } | null;
  /** In the order that they were started. */
  children: TestRun[];
  artifacts: Map<string, Blob>;
}

/** The handler waits for something that the test has not given. */
class Stuck extends Error {
  constructor(readonly missing: string) {
    super(`the handler waits for ${missing}`);
  }
}

const SILENT: Logger = { info() {}, warn() {}, error() {} };

/** Takes one run through the worker's own passes, and watches each for what a test must fail on. */
export class Simulation implements Probe {
  skipsGrace = true;
  readonly #id = `run_${randomHex(8)}`;
  readonly #options: TestOptions;
  readonly #journal: MemoryJournal;
  readonly #server: MemoryServer;
  readonly #abandoning = new AbortController();
  readonly #children: TestRun[] = [];
  /** The keys that earlier passes asked for, in order, and those that this one has. */
  #expected = new Set<string>();
  #reached = new Set<string>();
  #fault: Error | undefined;
  #thrown: unknown;
  #skips = 0;

  constructor(options: TestOptions) {
    this.#options = options;
    this.#journal = new MemoryJournal(new World(options, (name, input) => this.#startChild(name, input)));
    this.#server = new MemoryServer(this.#journal, options);
  }

  get wantsReplay(): boolean {
    return this.#server.hasNewEntries;
  }

  reached(key: string): void {
    this.#reached.add(key);
  }

  passedOver(key: string): void {
    if (this.#expected.has(key) && !this.#server.undoing) this.misused(anotherPath(key));
  }

  misused(message: string): void {
    this.#fault ??= new Error(message);
    this.#abandoning.abort();
  }

  failed(error: unknown): void {
    if (!this.#server.undoing) this.#thrown = error;
  }

  async run(call: HandlerFunction<never>, input: unknown): Promise<TestRun> {
    const { logger = SILENT, bigIntegers = false } = this.#options;
    const server = this.#server;
    const handler = defineHandler("test", this.#options, call as HandlerFunction<unknown>, (message) => logger.warn(message));
    const never = new AbortController().signal;
    const host: Host = {
      server,
      logger,
      bigIntegers,
      journals: new JournalCache(),
      draining: never,
      abandoning: this.#abandoning.signal,
      exiting: never,
      probe: this,
    };
    const inputText = stringify(input);
    while (!server.end) {
      this.#reached = new Set();
      await new Pass(host, handler, server.lease(this.#id, parse(inputText, bigIntegers)), performance.now()).run();
      if (server.fault) throw server.fault.error;
      if (this.#fault) throw this.#fault;
      this.#afterPass();
    }
    const entries = [...this.#journal.entries.values()].filter(({ kind }) => kind !== "retry" && kind !== "part");
    return {
      ...server.end,
      id: this.#id,
      thrown: server.end.status === "failed" ? this.#thrown : undefined,
      attempt: server.attempt,
      elapsedMs: this.#journal.now,
      checkpoints: entries.map(({ key, value = null, tries }) => ({ key, value, tries, usage: server.output.usage(key) })),
      chunks: server.output.chunks,
      usage: sumOf([server.output.usage(), ...this.#children.map(({ usage }) => usage)]),
      children: this.#children,
      artifacts: server.artifacts,
    };
  }

  #afterPass(): void {
    const { end, parked, struck } = this.#server;
    if (end?.status === "succeeded") this.#checkPath();
    // From a failure that is tried again, the handler may rightly go another way.
    const keys = [...new Set([...this.#expected, ...this.#reached])];
    const firstStruck = keys.findIndex((key) => struck.includes(key));
    this.#expected = new Set(firstStruck < 0 ? keys : keys.slice(0, firstStruck));

    if (!parked || this.#journal.skipAhead()) {
      this.skipsGrace = true;
      const { maxTimeSkips = 1000 } = this.#options;
      if (parked && ++this.#skips > maxTimeSkips) {
        const missing = this.#journal.missing().join(", and ") || "one timer after another";
        throw new Stuck(`${missing}. It has not ended after maxTimeSkips, which is ${maxTimeSkips}`);
      }
    } else if (this.skipsGrace || this.#server.hasNewEntries) {
      // A branch may be at work outside a step, so one more pass gets the time that a worker would give it.
      this.skipsGrace = false;
    } else {
      if (!this.#server.undoing) this.#checkPath();
      throw new Stuck(this.#journal.missing().join(", and "));
    }
  }

  #checkPath(): void {
    for (const key of this.#expected) if (!this.#reached.has(key)) throw new Error(anotherPath(key));
  }

  async #startChild(name: string, input: unknown): Promise<ChildEnd | string> {
    const { children = {}, bigIntegers, logger } = this.#options;
    const given = Object.hasOwn(children, name) ? children[name] : undefined;
    if (!given) return `a child of the handler "${name}": give its function in children`;
    const { handler, ...options } = typeof given === "function" ? { handler: given } : given;
    try {
      const child = await new Simulation({ children, bigIntegers, logger, ...options }).run(handler, input);
      const { id: run_id, status, result, error, elapsedMs, continuedAs } = child;
      if (continuedAs)
        throw new Error(`the child "${name}" continues as a successor, which the test kit does not run: give a stand-in`);
      this.#children.push(child);
      return { outcome: { run_id, status, result, error }, elapsedMs };
    } catch (error) {
      if (!(error instanceof Stuck)) throw error;
      return `a child of the handler "${name}", which waits for ${error.missing}`;
    }
  }
}

function anotherPath(key: string): string {
  return (
    `the handler took another path on replay: an earlier pass asked for "${key}" where this one did not. ` +
    "Put what differs from call to call, such as the time or a random number, in a step"
  );
}
