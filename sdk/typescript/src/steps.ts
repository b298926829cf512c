import { backoff } from "./backoff.js";
import type { Request } from "./delivery.js";
import { Interrupted, StepTimeout } from "./errors.js";
import type { Execution } from "./execution.js";
import type { Entry, JournalRecord } from "./journal.js";
import { parse } from "./json.js";
import { LONGEST_TIMER, onAbort } from "./platform.js";
import { guarded, LONGEST_PAUSE_MS, permanentIn, reportOf, retryDelayMs } from "./report.js";
import { hintOf } from "./revival.js";
import { runInScope } from "./scope.js";
import { encode } from "./stored.js";

/** How a step is tried again. Its tries are counted durably, and use none of the run's attempts. */
export interface Retry {
  /** The first try included, up to 1,000. 3 by default. */
  attempts?: number | undefined;
  /** The pause doubles from the one to the other, with jitter. 1 and 60 seconds by default. */
  initialBackoffMs?: number | undefined;
  maxBackoffMs?: number | undefined;
}

export interface StepOptions {
  /** The handler's stepRetry by default. Without either, a step has one try. */
  retry?: Retry | undefined;
  /** A try that takes longer has its signal aborted, and fails with StepTimeout. */
  timeoutMs?: number | undefined;
}

export type Work = (signal: AbortSignal) => unknown;

export function checkStepOptions({ retry = {}, timeoutMs }: StepOptions): void {
  const { attempts = 1, initialBackoffMs, maxBackoffMs } = retry;
  if (!Number.isInteger(attempts) || attempts < 1 || attempts > 1000) {
    throw new RangeError(`attempts is ${attempts}, and must be a whole number from 1 to 1000`);
  }
  for (const [name, ms = 0] of Object.entries({ initialBackoffMs, maxBackoffMs, timeoutMs })) {
    if (typeof ms !== "number" || !(ms >= 0)) throw new RangeError(`${name} is ${ms}, and must be a number from 0`);
  }
}

/** One call of a step's function. */
export interface Try {
  readonly execution: Execution;
  readonly key: string;
  readonly signal: AbortSignal;
  /** The steps and waits that the function has asked for, and how many of them are pending. */
  readonly requests: Request[];
  blockedOn: number;
  state: "running" | "returned" | "failed";
}

type TryOutcome = { value: unknown } | { error: unknown };

/** Runs the steps of one execution, and records what comes of each try. */
export class Steps {
  /** What each step threw in this pass, so that the handler gets the original and not a copy. */
  readonly thrown = new Map<string, unknown>();
  readonly #execution: Execution;
  /** By key. A step that is about to run has no try yet. */
  readonly #active = new Map<string, Try | undefined>();

  constructor(execution: Execution) {
    this.#execution = execution;
  }

  /** A step that is blocked on a step or wait inside it does not count. */
  get inFlight(): boolean {
    for (const current of this.#active.values()) if (!current?.blockedOn) return true;
    return false;
  }

  step(key: string, work: Work, options: StepOptions): Promise<Entry> {
    return this.#execution.request(key, "step", (request) => {
      const { sync } = this.#execution.pass;
      const begin = () => void this.#run(request, work, options);
      request.onRetry = begin;
      // An inner step may still be running for an earlier try of its outer step.
      const begun = sync.journal.outcome(key) || sync.openWaits.has(key) || this.#active.has(key) || sync.isSending(key);
      if (!begun) begin();
    });
  }

  async #run(request: Request, work: Work, options: StepOptions): Promise<void> {
    const execution = this.#execution;
    const { sync, lease } = execution.pass;
    const { key } = request;
    if (!execution.mayBegin(request)) return;
    this.#active.set(key, undefined);
    try {
      const barrier = sync.barrier();
      if (barrier) await barrier;
      // A worker that was paused past its lease must not begin a step that another has finished meanwhile.
      while (lease.stale && !lease.signal.aborted) await lease.renew();
      if (lease.signal.aborted || (execution.hasFailed && !request.within)) return;
      const beganAt = performance.now();
      const outcome = await this.#try(request, work, options.timeoutMs);
      // The function may have caught Interrupted, so not even its result counts.
      if (execution.interrupted) return;
      const tries = Math.min((sync.journal.latest(key)?.tries ?? 0) + 1, 1000);
      const record = { key, tries, seconds: (performance.now() - beganAt) / 1000, inside: request.within?.key };
      if ("value" in outcome) this.#recordResult(record, outcome.value);
      else if (!this.#wasCutShort(outcome.error)) this.#recordFailure(record, outcome.error, options.retry);
    } finally {
      this.#active.delete(key);
      execution.wake();
    }
  }

  /** Whether a try threw only because the run is ending. */
  #wasCutShort(thrown: unknown): boolean {
    const { pass, hasFailed } = this.#execution;
    return pass.lease.signal.aborted || (hasFailed && guarded(() => thrown instanceof Interrupted, false));
  }

  /** Resolves when the function has ended or run out of time, and never rejects. */
  #try({ key, within }: Request, work: Work, timeoutMs = Number.POSITIVE_INFINITY): Promise<TryOutcome> {
    const execution = this.#execution;
    const outer = within?.signal ?? execution.pass.lease.signal;
    const own = timeoutMs < LONGEST_TIMER ? new AbortController() : undefined;
    const current: Try = { execution, key, signal: own?.signal ?? outer, requests: [], blockedOn: 0, state: "running" };
    this.#active.set(key, current);
    execution.pass.output.beginTry(key);
    return new Promise((resolve) => {
      const end = (outcome: TryOutcome) => {
        if (current.state !== "running") return;
        current.state = "value" in outcome ? "returned" : "failed";
        clearTimeout(timer);
        forget?.();
        execution.forget(current.requests);
        resolve(outcome);
      };
      const timeOut = () => {
        const error = new StepTimeout(`step "${key}" took longer than ${timeoutMs} ms`);
        end({ error });
        runInScope(scope, () => own?.abort(error));
      };
      const timer = own && setTimeout(timeOut, timeoutMs);
      const forget = own && onAbort(outer, () => own.abort(outer.reason));
      const scope = execution.scope(current, (error) => {
        if (current.state !== "running") return false;
        end({ error });
        return true;
      });
      runInScope(scope, async () => work(current.signal)).then(
        (value) => end({ value }),
        (error: unknown) => end({ error }),
      );
    });
  }

  #recordResult(record: Omit<JournalRecord, "kind">, result: unknown): void {
    const { pass } = this.#execution;
    const what = `the result of step "${record.key}"`;
    try {
      const { text, emptied } = encode(result, { refuseBinary: true });
      if (emptied) pass.misused(`${what} loses ${emptied}, which JSON empties: return plain data`);
      pass.sync.send({ ...record, kind: "step", value: parse(text, pass.host.bigIntegers) }, text);
    } catch (error) {
      this.#execution.reject("invalid_checkpoint", `${what} cannot be JSON`, error);
    }
  }

  #recordFailure(record: Omit<JournalRecord, "kind"> & { key: string; tries: number }, thrown: unknown, retry?: Retry): void {
    const { sync } = this.#execution.pass;
    const error = reportOf(thrown, record.key);
    const { attempts = 3, initialBackoffMs = 1000, maxBackoffMs = Math.max(60_000, initialBackoffMs) } = retry ?? { attempts: 1 };
    if (record.tries < attempts && !permanentIn(thrown)) {
      const pauseMs = Math.max(backoff(record.tries, undefined, initialBackoffMs, maxBackoffMs), retryDelayMs(thrown));
      sync.send({ ...record, kind: "retry", error, after_seconds: Math.min(pauseMs, LONGEST_PAUSE_MS) / 1000 });
    } else if (record.inside !== undefined) {
      // It belongs to the outer step's try, and that may be tried again.
      this.#execution.throwAt(record.key, thrown);
    } else {
      this.thrown.set(record.key, thrown);
      sync.send({ ...record, kind: "failure", error, hint: hintOf(thrown) });
    }
  }
}
