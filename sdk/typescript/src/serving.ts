import { backoff, passing } from "./backoff.js";
import type { Client } from "./client.js";
import { APIError } from "./errors.js";
import { type Handler, handlerKey } from "./handler.js";
import type { Host } from "./host.js";
import { JournalCache } from "./journal.js";
import { type JournalLease, Pass } from "./pass.js";
import { sleep } from "./platform.js";
import type { CallOptions } from "./request.js";
import { MOST_HANDLERS, type Poll, Slots } from "./slots.js";

interface Settings extends Pick<Host, "logger" | "bigIntegers"> {
  client: Client;
  /** By handlerKey. */
  handlers: Map<string, Handler>;
  name: string;
  concurrency: number;
  drainTimeoutMs: number;
}

// How long a worker that must exit goes on trying to end its leases.
const SHUTDOWN_GRACE_MS = 3000;

/** A worker while it runs: its polls, and the passes that they start. */
export class Serving {
  readonly #settings: Settings;
  readonly #draining = new AbortController();
  readonly #abandoning = new AbortController();
  readonly #exiting = new AbortController();
  readonly #host: Host;
  /** The polls and passes that are under way. */
  readonly #busy = new Set<Promise<void>>();
  /** The deleted handlers that the worker has warned of. */
  readonly #unknown = new Set<string>();
  #refusal: unknown;
  #unanswered = false;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#host = {
      server: settings.client,
      logger: settings.logger,
      bigIntegers: settings.bigIntegers,
      journals: new JournalCache(),
      draining: this.#draining.signal,
      abandoning: this.#abandoning.signal,
      exiting: this.#exiting.signal,
    };
  }

  async run(): Promise<void> {
    const { client, logger, concurrency } = this.#settings;
    const handlers = [...this.#settings.handlers.values()];
    try {
      for (const { name, registration } of handlers) {
        const { version, namespace } = await this.#persist((options) => client.registerHandler(name, registration, options));
        logger.info(`serving ${name} version ${version} in namespace ${namespace}`);
      }
      for (let first = 0; first < handlers.length; first += MOST_HANDLERS) {
        const slots = new Slots(handlers.slice(first, first + MOST_HANDLERS), concurrency);
        this.#open(slots, slots.nextPoll());
      }
    } catch (error) {
      this.stop(error);
    }
    while (this.#busy.size > 0) await Promise.all(this.#busy);
    this.#exiting.abort();
    if (this.#refusal) throw this.#refusal;
  }

  /** Begins to drain. With a refusal, run rejects with it afterwards. */
  stop(refusal?: unknown): void {
    if (this.#draining.signal.aborted) return;
    this.#refusal = refusal;
    this.#draining.abort();
    void (async () => {
      await sleep(this.#settings.drainTimeoutMs, this.#exiting.signal);
      this.#abandoning.abort();
      await sleep(SHUTDOWN_GRACE_MS, this.#exiting.signal);
      this.#exiting.abort();
    })();
  }

  /** Starts work that run waits for. If it fails, the worker stops with its error. */
  #go(work: () => Promise<void>): void {
    const working = work()
      .catch((error) => this.stop(error))
      .finally(() => this.#busy.delete(working));
    this.#busy.add(working);
  }

  /** Sends a poll, if there is one, and works on the runs that it brings. */
  #open(slots: Slots<Handler>, poll: Poll<Handler> | undefined): void {
    if (!poll || this.#draining.signal.aborted) return;
    const handlerOf = (lease: JournalLease) =>
      this.#settings.handlers.get(handlerKey(lease.handler, lease.handler_version)) as Handler;
    this.#go(async () => {
      const asked = performance.now();
      const leases = await this.#ask(poll);
      this.#open(slots, slots.answered(poll, leases.map(handlerOf)));
      for (const lease of leases) {
        this.#go(async () => {
          await new Pass(this.#host, handlerOf(lease), lease, asked).run();
          this.#open(slots, slots.release(handlerOf(lease)));
        });
      }
    });
  }

  async #ask(poll: Poll<Handler>): Promise<JournalLease[]> {
    const { client, logger, name: worker } = this.#settings;
    const handlers = Array.from(poll.slots, ([{ name, version }, slots]) => ({ handler: name, handler_version: version, slots }));
    try {
      const request = { handlers, worker, wait_seconds: poll.seconds };
      const { leases, unknown } = await this.#persist((options) => client.pollLeases(request, options));
      for (const { handler, handler_version } of unknown) this.#warnOfUnknown(handler, handler_version);
      return leases as JournalLease[];
    } catch (error) {
      if (!(error instanceof APIError) || [400, 401, 403].includes(error.status)) throw error;
      if ([404, 405].includes(error.status)) {
        logger.warn(`the server is older than this worker, which keeps trying until it is upgraded: ${error.message}`);
      } else {
        logger.warn(`asking for runs failed: ${error.message}`);
      }
      await sleep(5000, this.#draining.signal);
      return [];
    }
  }

  /** The handler is not registered again, since deleting a version is how it is rolled back. */
  #warnOfUnknown(name: string, version: number): void {
    if (this.#unknown.has(handlerKey(name, version))) return;
    this.#unknown.add(handlerKey(name, version));
    this.#settings.logger.warn(`${name} version ${version} has been deleted, and gets no runs until it is registered again`);
  }

  /** Repeats a call until the server answers it or the worker stops. */
  async #persist<T>(call: (options: CallOptions) => Promise<T>): Promise<T> {
    const { signal } = this.#draining;
    for (let failures = 1; ; failures++) {
      try {
        const answer = await call({ signal, maxRetries: 0 });
        this.#unanswered = false;
        return answer;
      } catch (error) {
        if (!passing(error)) throw error;
        if (!this.#unanswered) this.#settings.logger.warn(`Tenure is not answering, and the worker keeps trying: ${error}`);
        this.#unanswered = true;
        await sleep(backoff(failures, error, 50, 2000), signal);
      }
    }
  }
}
