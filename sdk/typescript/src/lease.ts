import { backoff, passing } from "./backoff.js";
import { APIError, Interrupted } from "./errors.js";
import type { Host } from "./host.js";
import type { Artifact, Lease, Progress } from "./models.js";
import { sleep, Wakeup } from "./platform.js";
import { cleanText } from "./report.js";
import type { CallOptions } from "./request.js";
import { runInScope, type Scope } from "./scope.js";
import type { Content } from "./upload.js";

export type LeaseCall<T> = (ref: { lease_token: string }, options: CallOptions) => Promise<T>;

// Bounds how long a handler that takes no steps goes without hearing of a cancel.
const SLOWEST_BEAT_MS = 3000;
// Lets quick reports, and those of replayed steps, share one write.
const PROGRESS_DELAY_MS = 100;

/** A lease while a worker holds it: its heartbeats, and the calls that are made under it. */
export class HeldLease {
  /** Set once the worker can do no more with the lease. */
  lost: { error: unknown } | undefined;
  readonly #host: Host;
  readonly #lease: Lease;
  readonly #scope: Scope;
  readonly #onChange: () => void;
  readonly #cancel = new AbortController();
  readonly #wakeup = new Wakeup();
  #progress: Progress | undefined;
  #progressDue = Number.POSITIVE_INFINITY;
  #renewing = true;
  #renewal: Promise<void> | undefined;
  /** When the call was sent that granted or last renewed the lease. */
  #renewedAt: number;

  constructor(host: Host, lease: Lease, askedAt: number, scope: Scope, onChange: () => void) {
    this.#host = host;
    this.#lease = lease;
    this.#renewedAt = askedAt;
    this.#scope = scope;
    this.#onChange = onChange;
  }

  /** Aborts when the run is cancelled, the lease is lost, or the worker gives up on its steps. */
  get signal(): AbortSignal {
    return this.#cancel.signal;
  }

  /** Whether the lease may have run out, as when the process was paused. */
  get stale(): boolean {
    return performance.now() - this.#renewedAt >= this.#lease.lease_seconds * 1000;
  }

  cancel(): void {
    // The listeners are the handler's code, and may throw.
    runInScope(this.#scope, () => this.#cancel.abort(new Interrupted()));
    this.#onChange();
  }

  lose(error: unknown): void {
    this.lost ??= { error };
    this.cancel();
  }

  report(fraction: number, message: string): void {
    if (!this.#progress) this.#progressDue = performance.now() + PROGRESS_DELAY_MS;
    this.#progress = { fraction: fraction > 0 ? Math.min(fraction, 1) : 0, message: cleanText(message, 1024) };
    this.#wakeup.notify();
  }

  /** Sends heartbeats until stopRenewing is called, and then the last progress. */
  async keepRenewed(): Promise<void> {
    const interval = Math.min((this.#lease.lease_seconds * 1000) / 3, SLOWEST_BEAT_MS);
    for (let due = performance.now() + interval; this.#renewing && !this.lost; ) {
      const left = Math.min(due, this.#progressDue) - performance.now();
      if (left > 0) {
        await this.#wakeup.wait(left);
      } else {
        await this.renew();
        due = performance.now() + interval;
      }
    }
    if (this.#progress && !this.lost) await this.#beat();
  }

  stopRenewing(): void {
    this.#renewing = false;
    this.#wakeup.notify();
  }

  /** Sends a heartbeat, or joins the one that is under way. */
  renew(): Promise<void> {
    this.#renewal ??= this.#beat().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  /** A refusal is the handler's to deal with, unless it is of the lease. */
  async saveArtifact(name: string, content: Content, contentType: string | undefined): Promise<Artifact> {
    const request = { lease_token: this.#lease.lease_token, name };
    try {
      return await this.#host.server.saveArtifact(content, request, { contentType, signal: this.signal, maxRetries: 4 });
    } catch (error) {
      if (!(error instanceof APIError && error.code === "lease_lost")) throw error;
      this.lose(error);
      throw new Interrupted();
    }
  }

  /** Repeats a call for as long as the lease could still be good. */
  async call<T>(call: LeaseCall<T>, signal = this.#host.exiting): Promise<T> {
    const retryBudgetMs = Math.max(this.#lease.lease_seconds, 10) * 1000;
    let giveUpAt: number | undefined;
    for (let failures = 1; ; failures++) {
      try {
        return await call({ lease_token: this.#lease.lease_token }, { signal, timeoutMs: retryBudgetMs, maxRetries: 0 });
      } catch (error) {
        // The server spares leases through its own outages.
        if (error instanceof APIError && error.code === "unavailable") giveUpAt = undefined;
        giveUpAt ??= performance.now() + retryBudgetMs;
        const pause = backoff(failures, error, 50, 2000);
        if (!passing(error) || performance.now() + pause > giveUpAt) throw error;
        await sleep(pause, signal);
      }
    }
  }

  async #beat(): Promise<void> {
    const progress = this.#progress;
    this.#progress = undefined;
    this.#progressDue = Number.POSITIVE_INFINITY;
    // One frontend that hangs must not use up the lease.
    const timeoutMs = Math.max(this.#lease.lease_seconds / 3, 1) * 1000;
    try {
      const sentAt = performance.now();
      const state = await this.call((ref, o) => this.#host.server.heartbeatLease({ ...ref, progress }, { ...o, timeoutMs }));
      this.#renewedAt = sentAt;
      if (state.cancel_requested) this.cancel();
    } catch (error) {
      this.lose(error);
    }
  }
}

/** Whether the server will never take what the handler made. */
export function isRefusal(error: unknown): error is APIError {
  return error instanceof APIError && !error.retryable && !["lease_lost", "unauthenticated", "internal"].includes(error.code);
}
