import type { Entry } from "./journal.js";
import type { FailLeaseParams } from "./models.js";
import { chainOf, permanentIn, reportOf, retryDelayMs } from "./report.js";
import type { JournalSync } from "./sync.js";

const MOST_STRUCK = 50_000;

export type FailureReport = Omit<FailLeaseParams, "lease_token">;

/**
 * Tracks the failures that a handler was given, to tell those that it went past from those to try again.
 *
 * JavaScript cannot tell branches apart. So a failure is settled by the next step or wait only if
 * nothing else was open when it was delivered.
 */
export class Failures {
  readonly #sync: JournalSync;
  /** By what was thrown at the handler. */
  readonly #delivered = new Map<unknown, Entry>();
  readonly #unsettled = new Set<string>();
  #toSettle: string[] = [];
  /** The failures delivered and the waits closed since a step or wait last began, and those before that. */
  #recent: string[] = [];
  readonly #followed = new Set<string>();

  constructor(sync: JournalSync) {
    this.#sync = sync;
  }

  get anyUnsettled(): boolean {
    return this.#unsettled.size > 0;
  }

  delivered(entry: Entry, error: unknown, alone: boolean): void {
    this.#delivered.set(error, entry);
    this.#recent.push(entry.key);
    if (entry.settled) return;
    this.#unsettled.add(entry.key);
    if (alone) this.#toSettle.push(entry.key);
  }

  closed(key: string): void {
    this.#recent.push(key);
  }

  /** The handler has begun another step or wait. */
  movedOn(): void {
    for (const key of this.#recent) this.#followed.add(key);
    for (const key of this.#toSettle) {
      this.#unsettled.delete(key);
      this.#sync.send({ kind: "settle", key });
    }
    this.#recent = [];
    this.#toSettle = [];
  }

  /** What to tell the server of an attempt that ended with this error. */
  report(thrown: unknown): FailureReport {
    const isFailure = (link: unknown) => this.#delivered.has(link);
    const found = chainOf(thrown, isFailure).flatMap((link) => this.#delivered.get(link) ?? []);
    const strike = new Set(found.map(({ key }) => key).filter((key) => this.#unsettled.has(key)));
    // Another attempt would be given the same failures, and end the same way.
    const final = found.length > 0 && strike.size === 0;
    for (const entry of this.#sync.journal.entries) {
      const canStrike = (entry.kind === "failure" || entry.kind === "closed") && this.#sync.isNew(entry);
      if (canStrike && !this.#followed.has(entry.key)) strike.add(entry.key);
    }
    return {
      error: reportOf(thrown, found[0]?.key),
      retryable: !final && !permanentIn(thrown),
      retry_after_seconds: retryDelayMs(thrown) / 1000,
      strike: [...strike].slice(0, MOST_STRUCK),
    };
  }
}
