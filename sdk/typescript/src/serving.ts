import { backoff, passing } from "./backoff.js";
import type { Client } from "./client.js";
import { APIError } from "./errors.js";
import type { Handler } from "./handler.js";
import type { Host } from "./host.js";
import { JournalCache } from "./journal.js";
import { type JournalLease, Pass } from "./pass.js";
import { sleep } from "./platform.js";
import type { CallOptions } from "./request.js";

interface Settings extends Pick<Host, "logger" | "bigIntegers"> {
  client: Client;
  name: string;
  concurrency: number;
  drainTimeoutMs: number;
}

// With one poller, a burst of runs would be taken one round trip at a time.
const POLLERS = 4;
// How long a worker that must exit goes on trying to end its leases.
const SHUTDOWN_GRACE_MS = 3000;

/** Lets so many hold it at once. */
class Semaphore {
  #free: number;
  readonly #waiting: (() => void)[] = [];

  constructor(size: number) {
    this.#free = size;
  }

  async acquire(): Promise<void> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
  }

  release(): void {
    const next = this.#waiting.shift();
    if (next) next();
    else this.#free++;
  }
}

/** A worker while it runs: its pollers, and the passes that they start. */
export class Serving {
  readonly #settings: Settings;
  readonly #draining = new AbortController();
  readonly #abandoning = new AbortController();
  readonly #exiting = new AbortController();
  readonly #host: Host;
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

  async run(handlers: Handler[]): Promise<void> {
    const { client, logger } = this.#settings;
    try {
      for (const { name, registration } of handlers) {
        const { version, namespace } = await this.#persist((options) => client.registerHandler(name, registration, options));
        logger.info(`serving ${name} version ${version} in namespace ${namespace}`);
      }
      await Promise.all(handlers.map((handler) => this.#serve(handler)));
    } catch (error) {
      this.stop(error);
    }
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

  /** A slot is taken before work is asked for, so that no lease waits for one. */
  async #serve(handler: Handler): Promise<void> {
    const pollers = new Semaphore(POLLERS);
    const slot = async () => {
      while (!this.#draining.signal.aborted) {
        await pollers.acquire();
        const asked = performance.now();
        const lease = await this.#poll(handler);
        pollers.release();
        if (lease) await new Pass(this.#host, handler, lease, asked).run();
      }
    };
    await Promise.all(Array.from({ length: this.#settings.concurrency }, slot));
  }

  async #poll({ name, registration }: Handler): Promise<JournalLease | null> {
    const { client, logger } = this.#settings;
    const request = { handler: name, handler_version: registration.version, worker: this.#settings.name, wait_seconds: 30 };
    try {
      return (await this.#persist((options) =>
        client.acquireLease({ ...request, journal: true }, options),
      )) as JournalLease | null;
    } catch (error) {
      if (predatesJournal(error)) {
        logger.warn(`the server is too old for this worker, which keeps asking for runs of ${name}: upgrade the server`);
        await sleep(2000, this.#draining.signal);
      } else if (error instanceof APIError && ![400, 401, 403].includes(error.status)) {
        logger.warn(`asking for runs of ${name} failed: ${error.message}`);
        await sleep(5000, this.#draining.signal);
      } else {
        this.stop(error);
      }
      return null;
    }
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

/** Whether a server refused the field `journal`, as one of release 0.1.0 does. */
function predatesJournal(error: unknown): boolean {
  return error instanceof APIError && error.status === 400 && /\bjournal\b/.test(JSON.stringify(error.problem));
}
