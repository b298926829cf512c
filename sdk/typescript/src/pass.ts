import { backoff, passing } from "./backoff.js";
import type { Client } from "./client.js";
import { APIError, Interrupted, PermanentError } from "./errors.js";
import { parse, stringify } from "./json.js";
import type { Artifact, Lease, LeaseState, Progress, Wait } from "./models.js";
import { onAbort, sleep } from "./platform.js";
import type { CallOptions } from "./request.js";
import type { Content } from "./upload.js";

export type Logger = Pick<Console, "info" | "warn" | "error">;

/** What a pass has of its worker. */
export interface Host {
  client: Client;
  logger: Logger;
  bigIntegers: boolean;
  /** As a worker stops it takes no new steps, then gives up on those in flight, and at last on the server. */
  draining: AbortSignal;
  abandoning: AbortSignal;
  exiting: AbortSignal;
}

/** Why a pass must end. With neither field set, it waits or gives the run back. */
interface Halt {
  failure?: PermanentError;
  lost?: unknown;
}

type LeaseCall<T> = (ref: { lease_token: string }, options: CallOptions) => Promise<T>;

// Bounds how long a handler that takes no steps goes without hearing of a cancel.
const SLOWEST_BEAT_MS = 3000;
// Lets quick reports, and those of replayed steps, share one write.
const PROGRESS_DELAY_MS = 100;

/**
 * One call of a handler, from the top, under one lease.
 *
 * Whatever the handler does with what is thrown at it, a wait is not lost, a
 * finished step is not run again, and the lease ends with exactly one outcome.
 */
export class Pass {
  readonly #host: Host;
  readonly #lease: Lease;
  readonly #cancel = new AbortController();
  readonly #used = new Set<string>();
  readonly #waits: Wait[] = [];
  #halted: Halt | undefined;
  #outcome: { result: unknown } | { error: unknown } | undefined;
  #stepsInFlight = 0;
  #progress: Progress | undefined;
  #ended = false;
  #wake = () => {};
  /** When the call was sent that granted or last renewed the lease. */
  #renewed: number;

  constructor(host: Host, lease: Lease, asked: number) {
    this.#renewed = asked;
    this.#host = host;
    this.#lease = lease;
  }

  get signal(): AbortSignal {
    return this.#cancel.signal;
  }

  /** Calls the handler, renews the lease meanwhile, and ends it. */
  async run(handler: () => unknown): Promise<void> {
    const forget = onAbort(this.#host.abandoning, () => {
      this.#halt({});
      this.#cancel.abort(new Interrupted());
    });
    void this.#call(handler);
    const interval = Math.min((this.#lease.lease_seconds * 1000) / 3, SLOWEST_BEAT_MS);
    for (let over = false; !over; ) {
      await this.#until(() => this.#over() || this.#progress !== undefined, interval);
      if (this.#progress) await this.#until(() => this.#over(), PROGRESS_DELAY_MS);
      over = this.#over();
      if (this.#progress || !over) await this.#beat();
    }
    forget();
    try {
      await this.#finish();
    } catch (error) {
      this.#host.logger.warn(`the lease on run ${this.#lease.run_id} ended without its outcome: ${error}`);
    }
    this.#ended = true;
  }

  async step(key: string, work: () => unknown): Promise<unknown> {
    if (!this.#claim(key)) return this.#interrupt();
    if (this.#has(key)) return this.#checkpoint(key);
    // A worker that was paused past its lease must not begin a step that another has finished meanwhile.
    while (!this.signal.aborted && performance.now() - this.#renewed >= this.#lease.lease_seconds * 1000) await this.#beat();
    if (this.#halted || this.#host.draining.aborted || this.signal.aborted) return this.#interrupt();
    this.#stepsInFlight++;
    try {
      const what = `the result of step "${key}"`;
      // The first pass gets what a later one will, so that what JSON changes is noticed at once.
      const value = this.#asJSON("invalid_checkpoint", what, await work());
      const { client } = this.#host;
      this.#hear(await this.write("invalid_checkpoint", what, (ref, o) => client.saveCheckpoint({ ...ref, key, value }, o)));
      return value;
    } finally {
      this.#stepsInFlight--;
      this.#wake();
    }
  }

  /** Gives the waits' outcomes if all are over. Otherwise the run will wait for the rest. */
  async wait(waits: Wait[]): Promise<unknown[]> {
    if (!waits.every((wait) => this.#claim(wait.key))) return this.#interrupt();
    const open = waits.filter((wait) => !this.#has(wait.key));
    if (open.length === 0) return Promise.all(waits.map((wait) => this.#checkpoint(wait.key)));
    this.#waits.push(...(this.#asJSON("invalid_wait", "a wait", open) as Wait[]));
    return this.#interrupt();
  }

  /** A refusal is the handler's to deal with, unless it is of the lease. */
  async saveArtifact(name: string, content: Content, contentType: string | undefined): Promise<Artifact> {
    if (this.#halted) return this.#interrupt();
    const request = { lease_token: this.#lease.lease_token, name };
    try {
      return await this.#host.client.saveArtifact(content, request, { contentType, signal: this.signal, maxRetries: 4 });
    } catch (error) {
      if (!(error instanceof APIError && error.code === "lease_lost")) throw error;
      this.#lose(error);
      throw new Interrupted();
    }
  }

  report(fraction: number, message: string): void {
    this.#progress = { fraction: fraction > 0 ? Math.min(fraction, 1) : 0, message: `${message}`.slice(0, 1024) };
    this.#wake();
  }

  /** Calls the server in mid-lease. If that fails, so does the pass. */
  async write<T>(code: string, what: string, call: LeaseCall<T>): Promise<T> {
    try {
      return await this.#ask(call);
    } catch (error) {
      if (isFinal(error)) this.#halt({ failure: new PermanentError(code, `${what} was refused: ${error.message}`) });
      else this.#lose(error);
      throw new Interrupted();
    }
  }

  async #call(handler: () => unknown): Promise<void> {
    try {
      this.#outcome = { result: this.#asJSON("invalid_result", "the handler's result", await handler()) };
    } catch (error) {
      this.#outcome = { error };
    }
    this.#wake();
  }

  /** Takes a key for this pass, and tells whether the pass may go on. */
  #claim(key: string): boolean {
    if (typeof key !== "string" || key === "" || new TextEncoder().encode(key).length > 512) {
      this.#halt({ failure: new PermanentError("invalid_key", "a key must be a string of 1 to 512 bytes") });
    } else if (this.#used.has(key)) {
      const message = `key "${key}" is used twice in one pass: each step and wait needs its own`;
      this.#halt({ failure: new PermanentError("duplicate_key", message) });
    }
    this.#used.add(key);
    return !this.#halted;
  }

  #has(key: string): boolean {
    return Object.hasOwn(this.#lease.checkpoints, key) || this.#lease.large_checkpoints.includes(key);
  }

  async #checkpoint(key: string): Promise<unknown> {
    if (Object.hasOwn(this.#lease.checkpoints, key)) return this.#lease.checkpoints[key];
    const read: LeaseCall<{ value: unknown }> = (ref, o) => this.#host.client.readCheckpoint({ ...ref, key }, o);
    return (await this.write("invalid_checkpoint", `reading checkpoint "${key}"`, read)).value;
  }

  #asJSON(code: string, what: string, value: unknown): unknown {
    try {
      return parse(stringify(value), this.#host.bigIntegers);
    } catch (error) {
      this.#halt({ failure: new PermanentError(code, `${what} cannot be JSON: ${error}`) });
      throw new Interrupted();
    }
  }

  async #interrupt(): Promise<never> {
    // A loop that catches everything and tries again stops here, and is collected.
    if (this.#ended) await new Promise(() => {});
    // Meanwhile the other calls of a Promise.all begin, and their waits join this one.
    await sleep(0);
    this.#halt({});
    throw new Interrupted();
  }

  #halt(reason: Halt): void {
    this.#halted ??= reason;
    this.#wake();
  }

  #lose(error: unknown): void {
    this.#halt({ lost: error });
    this.#cancel.abort(new Interrupted());
  }

  #hear(state: LeaseState): void {
    if (state.cancel_requested) this.#cancel.abort(new Interrupted());
  }

  #over(): boolean {
    const settled = this.#outcome !== undefined || this.#halted !== undefined;
    return this.#host.abandoning.aborted || (settled && this.#stepsInFlight === 0);
  }

  #until(reached: () => boolean, ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#wake = () => {
        if (!reached()) return;
        clearTimeout(timer);
        resolve();
      };
      this.#wake();
    });
  }

  async #beat(): Promise<void> {
    const progress = this.#progress;
    this.#progress = undefined;
    if (this.#halted?.lost) return;
    // One frontend that hangs must not use up the lease.
    const timeoutMs = Math.max(this.#lease.lease_seconds / 3, 1) * 1000;
    try {
      const sent = performance.now();
      this.#hear(await this.#ask((ref, o) => this.#host.client.heartbeatLease({ ...ref, progress }, { ...o, timeoutMs })));
      this.#renewed = sent;
    } catch (error) {
      this.#lose(error);
    }
  }

  /** Why the pass was halted outranks what the handler made of that. */
  #finish(): Promise<unknown> {
    const { client } = this.#host;
    const halted = this.#halted;
    const outcome = this.#outcome;
    this.#halt({});
    if (halted?.lost) throw halted.lost;
    if (halted?.failure) return this.#fail(halted.failure);
    if (this.#waits.length > 0) {
      return this.#end("invalid_wait", "the handler's wait", (ref, o) => client.suspendLease({ ...ref, waits: this.#waits }, o));
    }
    if (halted || !outcome || ("error" in outcome && this.signal.aborted))
      return this.#ask((ref, o) => client.releaseLease(ref, o));
    if ("error" in outcome) return this.#fail(outcome.error);
    return this.#end("invalid_result", "the handler's result", (ref, o) => client.completeLease({ ...ref, ...outcome }, o));
  }

  async #end(code: string, what: string, call: LeaseCall<unknown>): Promise<void> {
    try {
      await this.#ask(call);
    } catch (error) {
      if (!isFinal(error)) throw error;
      await this.#fail(new PermanentError(code, `${what} was refused: ${error.message}`));
    }
  }

  #fail(thrown: unknown): Promise<unknown> {
    this.#host.logger.error(`attempt ${this.#lease.attempt} of run ${this.#lease.run_id} failed:`, thrown);
    const retryable = !(thrown instanceof PermanentError);
    const [code, message] = retryable ? ["handler_error", describe(thrown)] : [`${thrown.code}`, thrown.message];
    const error = { code: code.slice(0, 128), message: message.slice(0, 8192) };
    return this.#ask((ref, o) => this.#host.client.failLease({ ...ref, error, retryable }, o));
  }

  /** Repeats a call for as long as the lease could still be good. */
  async #ask<T>(call: LeaseCall<T>): Promise<T> {
    const patience = Math.max(this.#lease.lease_seconds, 10) * 1000;
    const signal = this.#host.exiting;
    let giveUp: number | undefined;
    for (let failures = 1; ; failures++) {
      try {
        return await call({ lease_token: this.#lease.lease_token }, { signal, timeoutMs: patience, maxRetries: 0 });
      } catch (error) {
        giveUp ??= performance.now() + patience;
        const pause = backoff(failures, error, 50, 2000);
        if (!passing(error) || performance.now() + pause > giveUp) throw error;
        await sleep(pause, signal);
      }
    }
  }
}

/** Whether the server will never take what the handler made. */
function isFinal(error: unknown): error is APIError {
  return error instanceof APIError && !error.retryable && !["lease_lost", "unauthenticated", "internal"].includes(error.code);
}

/** Anything can be thrown, even what has no text. */
function describe(thrown: unknown): string {
  try {
    return thrown instanceof Error || typeof thrown === "string" ? String(thrown) : stringify(thrown);
  } catch {
    return `the handler threw a value of type ${typeof thrown}`;
  }
}
