import { Delivery, type Request } from "./delivery.js";
import { Interrupted, PermanentError } from "./errors.js";
import { Failures } from "./failures.js";
import type { Entry } from "./journal.js";
import { Pacing } from "./pacing.js";
import type { Pass } from "./pass.js";
import { nextTurn, Wakeup } from "./platform.js";
import { describe } from "./report.js";
import { currentScope, runInScope, type Scope } from "./scope.js";
import { Steps, type Try } from "./steps.js";
import { Waits } from "./waits.js";

/** An undoing lease has two executions: a replay that only learns the undos, and then the undos. */
export type Mode = "handler" | "replay" | "undo";

/** How an execution ended. Each calls for another way to end the lease. */
export type Ending =
  | { kind: "returned"; result: unknown }
  | { kind: "threw"; error: unknown }
  | { kind: "continued"; input: unknown }
  | { kind: "waiting"; after: number }
  | { kind: "stopped" };

const UNWIND_MS = 5000;
// A loop that catches Interrupted and tries again is left hanging after this many, and is collected.
const MOST_REFUSALS = 100;
const NEVER = Number.POSITIVE_INFINITY;

/**
 * One call of a function that takes steps and waits, from the top.
 *
 * Whatever the function does with what is thrown at it, a wait is not lost, a finished
 * step is not run again, and no step is cut short unless the lease is gone.
 */
export class Execution {
  readonly pass: Pass;
  readonly steps = new Steps(this);
  readonly waits = new Waits(this);
  readonly failures: Failures;
  readonly delivery: Delivery;
  /** Set once the execution is over, and its pending steps and waits have been rejected. */
  interrupted = false;
  /** Who answered each question that the function has been given the outcome of. */
  readonly answerers = new Map<string, string>();
  /** The highest seq of the entries that the function was given before it ended. */
  lastGiven = 0;
  readonly #mode: Mode;
  readonly #pacing = new Pacing();
  readonly #wakeup = new Wakeup();
  readonly #usedKeys = new Set<string>();
  /** Requests with a key that cannot be used. */
  readonly #refused: Request[] = [];
  #outcome: Ending | undefined;
  /** Whether the function has ended. One that continues its run has an outcome before that. */
  #unwound = false;
  /** A mistake that no retry would mend. It fails the run, whatever the function does next. */
  #mistake: PermanentError | undefined;
  /** Set if a step was not begun because the run is to be given back. */
  #heldBack = false;
  #refusals = 0;

  constructor(pass: Pass, mode: Mode) {
    const { journal } = pass.sync;
    this.pass = pass;
    this.#mode = mode;
    this.failures = new Failures(pass.sync);
    this.delivery = new Delivery(journal, mode === "undo" ? journal.entries.length : 0);
  }

  get hasFailed(): boolean {
    return this.#outcome?.kind === "threw" || this.#mistake !== undefined;
  }

  /** Whether what the function does now goes into the journal. */
  get records(): boolean {
    return this.#mode !== "replay" && !this.interrupted && !this.hasFailed;
  }

  /** Whether a later pass would do what the function does now, which is not so once it is ending. */
  get onPath(): boolean {
    return this.#mode === "handler" && this.records && !this.#outcome && !this.pass.lease.signal.aborted;
  }

  /** Calls the function, and gives it its outcomes until it has ended or can go no further. */
  async run(main: () => unknown): Promise<Ending> {
    const scope = this.scope(undefined, (error) => this.#end({ kind: "threw", error }));
    runInScope(scope, async () => main()).then(
      (result) => this.#end({ kind: "returned", result }),
      (error: unknown) => this.#end({ kind: "threw", error }),
    );
    for (;;) {
      // The code that the last delivery woke runs until it is blocked again.
      await nextTurn();
      if (this.#abandoned) break;
      const entry = this.delivery.next();
      if (entry) {
        this.#deliver(entry);
        continue;
      }
      const now = performance.now();
      const dueAt = this.#whenIdle(now);
      if (dueAt === undefined) break;
      if (dueAt > now) await this.#wakeup.wait(dueAt - now);
    }
    const ending = this.#ending();
    await this.#interrupt();
    return ending;
  }

  wake(): void {
    this.#wakeup.notify();
  }

  /** `fail` tells whether there was still something to fail. */
  scope(within: Try | undefined, fail: (error: unknown) => boolean): Scope {
    const { pass } = this;
    return {
      within,
      uncaught: (error) => fail(error) || pass.logStray("threw after its step or handler had ended", error),
      unhandled: (reason) => pass.logStray("has not handled a rejected promise", reason),
    };
  }

  /** Registers a step or a wait, and resolves with its entry when that is delivered. */
  request(key: string, kind: Request["kind"], begin: (request: Request) => void): Promise<Entry> {
    const caller = currentScope()?.within;
    const ours = caller?.execution === this ? caller : undefined;
    if (this.interrupted || ours?.state === "failed") return this.refuse();
    const within = ours?.state === "running" ? ours : undefined;
    return new Promise((resolve, reject) => {
      const request: Request = { key, kind, within, askedAt: performance.now(), resolve, reject };
      this.#pacing.called(request.askedAt);
      this.wake();
      if (!this.#claim(key)) return void this.#refused.push(request);
      within?.requests.push(request);
      if (!within) this.pass.host.probe?.reached(key);
      if (this.records && (within || !this.#outcome)) {
        if (!within) this.failures.movedOn();
        this.waits.sendClosings();
      }
      this.delivery.add(request);
      begin(request);
    });
  }

  /** Whether a step may run or a wait open. One that may not stays pending until the execution is interrupted. */
  mayBegin(request: Request): boolean {
    const { host, lease } = this.pass;
    if (this.#mode === "replay" || this.interrupted || lease.signal.aborted) return false;
    // The outer step is in flight, and cannot finish otherwise.
    if (request.within) return true;
    if (this.#outcome || this.#mistake) return false;
    const drains = host.draining.aborted && request.kind === "step";
    this.#heldBack ||= drains || (host.probe?.wantsReplay === true && !this.steps.inFlight);
    return !this.#heldBack;
  }

  arrived(entry: Entry): void {
    this.delivery.arrived(entry);
    this.waits.ended(entry.key);
  }

  /** Fails the run for a mistake of the handler's, once the steps in flight have finished. */
  reject(code: string, message: string, cause?: unknown): void {
    this.fail(new PermanentError(code, cause === undefined ? message : `${message}: ${describe(cause)}`));
  }

  fail(mistake: PermanentError): void {
    this.#mistake ??= mistake;
    this.wake();
  }

  /** Ends the run in favour of a successor, whatever the function does next. */
  continueAs(input: unknown): void {
    if (!this.interrupted) this.#outcome ??= { kind: "continued", input };
    this.wake();
  }

  /** Rejects a pending request with an error that is not in the journal. */
  throwAt(key: string, error: unknown): void {
    const request = this.delivery.pending.get(key);
    if (request && this.delivery.remove(request)) request.reject(error);
  }

  /** Rejects a wait whose signal has aborted, and tells whether it was still pending. */
  giveUp(request: Request, reason: unknown): boolean {
    if (!this.delivery.remove(request)) return false;
    this.failures.closed(request.key);
    this.#pacing.delivered(false);
    request.reject(reason);
    this.wake();
    return true;
  }

  /** Frees the keys that a try used, for the next try. */
  forget(requests: Request[]): void {
    for (const request of requests) {
      this.#usedKeys.delete(request.key);
      this.delivery.remove(request);
    }
  }

  /** Answers a call that came too late. */
  async refuse(): Promise<never> {
    if (++this.#refusals >= MOST_REFUSALS) {
      this.wake();
      await new Promise(() => {});
    }
    await nextTurn();
    throw new Interrupted();
  }

  get #abandoned(): boolean {
    return this.pass.lease.lost !== undefined || this.pass.host.abandoning.aborted;
  }

  #end(outcome: Ending): boolean {
    this.#unwound = true;
    this.wake();
    if (this.#outcome) return false;
    this.#outcome = outcome;
    if (outcome.kind === "threw") this.waits.dropClosings();
    return true;
  }

  #claim(key: string): boolean {
    if (this.#mode !== "undo" && !isKey(key)) {
      this.reject("invalid_key", INVALID_KEY);
      return false;
    }
    if (this.#usedKeys.has(key)) {
      this.reject("duplicate_key", `key "${key}" is used twice in one pass: each step and wait needs its own`);
      return false;
    }
    this.#usedKeys.add(key);
    return true;
  }

  #deliver(entry: Entry): void {
    const request = this.delivery.pending.get(entry.key);
    if (!request) return;
    const { pass } = this;
    this.delivery.remove(request);
    this.#pacing.delivered(request.kind === "wait");
    if (!this.#outcome) this.lastGiven = Math.max(this.lastGiven, entry.seq);
    if (entry.kind === "closed") {
      this.failures.closed(entry.key);
      request.reject(new DOMException(`the wait "${entry.key}" was closed on an earlier pass`, "AbortError"));
    } else if (entry.kind === "failure") {
      const { thrown } = this.steps;
      const error = thrown.has(entry.key) ? thrown.get(entry.key) : pass.reviver.revive(entry.key, entry.hint, entry.error);
      this.failures.delivered(entry, error, this.delivery.pending.size === 0);
      request.reject(error);
    } else {
      const waitEnded = request.kind === "wait" && pass.sync.isNew(entry) && this.records;
      if (waitEnded && this.delivery.pendingSteps === 0 && !this.failures.anyUnsettled) pass.restartAttempts();
      if (!this.#outcome) this.waits.given(entry.key);
      if (entry.answered_by) this.answerers.set(entry.key, entry.answered_by);
      request.resolve(entry);
    }
  }

  /** Does what is due while nothing can be delivered. It gives the time to look again, or undefined if the execution is over. */
  #whenIdle(now: number): number | undefined {
    const { sync, lease, host } = this.pass;
    if (now >= this.waits.closeDueAt) this.waits.sendClosings();
    const blocked = this.delivery.pending.size > 0;
    const halted = this.#mistake !== undefined || this.#heldBack || (lease.signal.aborted && blocked);
    // A replay goes on after the handler has ended, since another branch may have undos to declare.
    const ending = halted || (this.#outcome !== undefined && (this.#mode !== "replay" || !this.delivery.isBacklogged()));
    if (ending && !this.steps.inFlight) sync.flush();
    const working = this.steps.inFlight || sync.busy;
    const head = ending ? undefined : this.delivery.head();
    let dueAt = head ? this.#unblock(head, blocked && !working && this.#mode !== "replay", now) : NEVER;

    if (dueAt === NEVER && !working && (ending || blocked)) {
      const skipsGrace = ending || (this.#mode !== "replay" && host.draining.aborted) || host.probe?.skipsGrace;
      dueAt = skipsGrace ? now : this.#pacing.graceEndsAt(sync.soonDueAt, this.waits.expecting > 0);
      if (dueAt <= now) {
        if (this.records) this.waits.sendClosings();
        return sync.busy ? NEVER : undefined;
      }
    }
    return Math.min(dueAt, this.waits.closeDueAt);
  }

  /** Deals with an entry at the head that cannot be delivered as it is, once its time has come. It gives that time. */
  #unblock(head: Entry, holdsUpLease: boolean, now: number): number {
    const request = this.delivery.pending.get(head.key);
    if (request) {
      const dueAt = this.#pacing.closingDueAt(request.askedAt, head.seconds ?? 0);
      if (dueAt <= now) this.#deliver(head);
      return dueAt;
    }
    if (!holdsUpLease && !this.delivery.isBacklogged()) return NEVER;
    const dueAt = this.#pacing.passOverAt;
    if (dueAt <= now) {
      this.#pacing.passedOver();
      this.pass.passedOver(this.delivery.passOver());
    }
    return dueAt;
  }

  #ending(): Ending {
    const outcome = this.#outcome;
    const cancelled = this.pass.lease.signal.aborted;
    if (this.#mistake) return { kind: "threw", error: this.#mistake };
    const succeeded = outcome?.kind === "returned" || outcome?.kind === "continued";
    if (this.#heldBack || this.#abandoned || (cancelled && !succeeded)) return { kind: "stopped" };
    return outcome ?? { kind: "waiting", after: this.delivery.seq };
  }

  /** Rejects all that is pending, and gives the function time to unwind. What it then returns is ignored. */
  async #interrupt(): Promise<void> {
    this.interrupted = true;
    const requests = [...this.delivery.pending.values(), ...this.#refused];
    const interrupted = requests.length > 0 ? new Interrupted() : undefined;
    for (const request of requests) {
      this.delivery.remove(request);
      request.reject(interrupted);
    }
    const deadline = performance.now() + UNWIND_MS;
    while (!this.#unwound && !this.#abandoned && this.#refusals < MOST_REFUSALS && performance.now() < deadline) {
      await this.#wakeup.wait(deadline - performance.now());
    }
  }
}

export const INVALID_KEY = "a key must be a string of 1 to 512 bytes, in valid Unicode without NUL";

export function isKey(key: unknown): key is string {
  if (typeof key !== "string" || key === "" || /\0|\p{Surrogate}/u.test(key)) return false;
  return key.length * 3 <= 512 || new TextEncoder().encode(key).length <= 512;
}
