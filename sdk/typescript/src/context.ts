import { RunFailed, WaitTimeout } from "./errors.js";
import type { Artifact, Lease, RunError, Wait } from "./models.js";
import type { Pass } from "./pass.js";
import type { Content } from "./upload.js";

export interface TimeoutOptions {
  /** The wait rejects with WaitTimeout this long after it began. */
  timeoutMs?: number | undefined;
}

export interface ChildOptions extends TimeoutOptions {
  /** The highest by default. */
  version?: number | undefined;
}

/** One of several questions that askAll puts at once. */
export interface AskedQuestion extends TimeoutOptions {
  key: string;
  message: string;
  /** JSON Schema of a flat object of strings, numbers, booleans and choices. */
  schema: object;
}

/** What came of a question. The payload is null if it was declined or timed out. */
export interface Answer<Payload = Record<string, unknown>> {
  payload: Payload | null;
  declined: boolean;
  timedOut: boolean;
}

/** The checkpoint of a wait that is over. */
interface Outcome {
  payload?: unknown;
  declined?: boolean;
  timed_out?: boolean;
  run_id: string;
  status: string;
  result: unknown;
  error: RunError | null;
}

/**
 * A handler's view of its run.
 *
 * After a crash, a retry or a wait the handler is called again from the top, and each step
 * and wait that is over gives what was stored under its key. A key may be used once in a
 * handler, so number the keys of a loop. A run that waits holds no worker. The steps and
 * waits of a Promise.all run together.
 */
export class Context {
  /** The same for every attempt. */
  readonly runId: string;
  readonly namespace: string;
  /** Counts from 1, and again after each wait. */
  readonly attempt: number;
  /** The W3C trace context of the run, or empty. */
  readonly traceparent: string;
  /** Aborts when the run is cancelled or times out, or when this worker has lost it. */
  readonly signal: AbortSignal;
  readonly #pass: Pass;

  constructor(pass: Pass, lease: Lease) {
    this.#pass = pass;
    this.runId = lease.run_id;
    this.namespace = lease.namespace;
    this.attempt = lease.attempt;
    this.traceparent = lease.traceparent;
    this.signal = pass.signal;
  }

  /**
   * Call the function and store its result as JSON, unless the key has one already.
   *
   * An error is not stored. The one step in flight at a crash may run again, so give the
   * service that it calls runId + key as an idempotency key.
   */
  step<Result>(key: string, work: (signal: AbortSignal) => Result | Promise<Result>): Promise<Result> {
    return quiet(this.#pass.step(key, () => work(this.signal)) as Promise<Result>);
  }

  /**
   * Stream a file to the run, in place of any artifact of that name.
   *
   * It is not a step: call it inside one, so that a later attempt does not send the file again.
   */
  saveArtifact(name: string, content: Content, options: { contentType?: string | undefined } = {}): Promise<Artifact> {
    return quiet(this.#pass.saveArtifact(name, content, options.contentType));
  }

  /** Report how far the run has come, from 0 to 1. Of reports in quick succession the last is kept. */
  progress(fraction: number, message = ""): void {
    this.#pass.report(fraction, message);
  }

  /** Let that many milliseconds pass, or wait until then. */
  sleep(key: string, duration: number | Date): Promise<void> {
    return quiet(this.#pass.wait([timed({ key }, duration)]).then(() => {}));
  }

  /** Give the payload of the oldest event of that name, the key by default, that no wait has taken. */
  waitForEvent<Payload = unknown>(key: string, name = key, options: TimeoutOptions = {}): Promise<Payload> {
    return this.#one(timed({ key, event: name }, options.timeoutMs), (outcome) => (outcome.payload ?? null) as Payload);
  }

  /** Put a question to a person and give the answer, or null if they decline. */
  ask<Payload = Record<string, unknown>>(
    key: string,
    message: string,
    schema: object,
    options: TimeoutOptions = {},
  ): Promise<Payload | null> {
    return this.#one(pose({ ...options, key, message, schema }), (outcome) => answerOf<Payload>(outcome).payload);
  }

  /** Put the questions at once, and resolve when each is answered, declined or timed out. */
  askAll<Payload = Record<string, unknown>>(questions: readonly AskedQuestion[]): Promise<Answer<Payload>[]> {
    return quiet(this.#pass.wait(questions.map(pose)).then((outcomes) => (outcomes as Outcome[]).map(answerOf<Payload>)));
  }

  /**
   * Start a run of another handler, once, and give its result or reject with RunFailed.
   *
   * The worker's key needs run_start on that handler. The child is cancelled if this run
   * ends first, or at the timeout.
   */
  child<Result = unknown>(
    key: string,
    handler: string,
    input?: unknown,
    { version, timeoutMs }: ChildOptions = {},
  ): Promise<Result> {
    const child = { handler, input, handler_version: version };
    return this.#one(timed({ key, child }, timeoutMs), ({ run_id, status, result, error }) => {
      if (status !== "succeeded") throw new RunFailed(run_id, status, error);
      return result as Result;
    });
  }

  #one<T>(wait: Wait, read: (outcome: Outcome) => T): Promise<T> {
    return quiet(
      this.#pass.wait([wait]).then(([outcome]) => {
        if ((outcome as Outcome).timed_out) throw new WaitTimeout(`the wait "${wait.key}" timed out`);
        return read(outcome as Outcome);
      }),
    );
  }
}

/** A promise that the handler has yet to await when its pass ends must not end the process. */
function quiet<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

function timed(wait: Wait, until: number | Date | undefined): Wait {
  if (until === undefined) return wait;
  return { ...wait, until: (until instanceof Date ? until : new Date(Date.now() + until)).toISOString() };
}

function pose({ key, message, schema, timeoutMs }: AskedQuestion): Wait {
  return timed({ key, question: { message, schema } }, timeoutMs);
}

function answerOf<Payload>({ payload = null, declined = false, timed_out = false }: Outcome): Answer<Payload> {
  return { payload: payload as Payload | null, declined, timedOut: timed_out };
}
