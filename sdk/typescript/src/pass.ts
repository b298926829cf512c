import { Context } from "./context.js";
import { Interrupted, PermanentError } from "./errors.js";
import { type Ending, Execution, INVALID_KEY, isKey } from "./execution.js";
import type { Handler } from "./handler.js";
import type { Host } from "./host.js";
import { parse } from "./json.js";
import { HeldLease, isRefusal } from "./lease.js";
import type { JournalHead, Lease, LeaseOutcome } from "./models.js";
import { Output } from "./output.js";
import { onAbort } from "./platform.js";
import { describe, guarded } from "./report.js";
import type { Reviver } from "./revival.js";
import { currentScope } from "./scope.js";
import { encode } from "./stored.js";
import { JournalSync } from "./sync.js";
import { runUndos, type Undo } from "./undo.js";

export type JournalLease = Lease & { journal: JournalHead };

/** The code that the run fails with if the server refuses an ending, and what was refused. */
const REFUSALS = {
  returned: ["invalid_result", "result"],
  continued: ["invalid_continuation", "successor"],
  waiting: ["invalid_wait", "wait"],
} as const;

/** One call of a handler, from the top, under one lease, which it ends with exactly one outcome. */
export class Pass {
  readonly host: Host;
  readonly runId: string;
  readonly lease: HeldLease;
  readonly sync: JournalSync;
  readonly output: Output;
  readonly reviver: Reviver;
  attempt: number;
  readonly #handler: Handler;
  readonly #granted: JournalLease;
  readonly #undos = new Map<string, Undo>();
  #undoDeclared: boolean;
  /** The handler's execution, and the one that is running, which in the end may be that of the undos. */
  readonly #main: Execution;
  #current: Execution;

  constructor(host: Host, handler: Handler, granted: JournalLease, askedAt: number) {
    const head = granted.journal;
    this.host = host;
    this.runId = granted.run_id;
    this.attempt = granted.attempt;
    this.reviver = handler.reviver;
    this.#handler = handler;
    this.#granted = granted;
    this.#undoDeclared = head.undo_declared;
    const changed = () => this.#current.wake();
    const stray = (error: unknown) => this.logStray("threw in a listener of its signal", error);
    this.lease = new HeldLease(host, granted, askedAt, { within: undefined, uncaught: stray, unhandled: stray }, changed);
    this.sync = new JournalSync(host, this.lease, host.journals.take(this.runId, head.seq), head, {
      arrived: (entry) => this.#current.arrived(entry),
      refused: (error) => this.#current.fail(error),
      changed,
    });
    this.output = new Output(this, head);
    this.#main = new Execution(this, head.undoing ? "replay" : "handler");
    this.#current = this.#main;
  }

  /** The execution that a call on the context belongs to. */
  get execution(): Execution {
    return currentScope()?.within?.execution === this.#current ? this.#current : this.#main;
  }

  /** Calls the handler, renews the lease meanwhile, and ends it. */
  async run(): Promise<void> {
    const { host, lease, sync } = this;
    const forget = onAbort(host.abandoning, () => lease.cancel());
    const renewing = lease.keepRenewed();
    await sync.start();
    const ending = await this.#execute();
    sync.stop();
    lease.stopRenewing();
    forget();
    await renewing;
    // It is cached first, because the run may be leased again before the answer to the next call arrives.
    host.journals.put(this.runId, sync.journal);
    try {
      const { status } = await this.#finish(ending);
      if (status !== "queued" && status !== "waiting") host.journals.remove(this.runId);
    } catch (error) {
      host.logger.warn(`the lease on run ${this.runId} ended without its outcome: ${error}`);
    }
  }

  declareUndo(key: string, undo: Undo): void {
    const execution = this.#main;
    if (execution.interrupted) return;
    if (!isKey(key)) execution.reject("invalid_key", INVALID_KEY);
    const within = currentScope()?.within;
    if (within?.execution === execution && within.state === "running") {
      this.misused(`the undo of "${key}" is declared inside step "${within.key}", which a replay skips: move it out of the step`);
    }
    this.#undos.set(key, undo);
    if (!this.#undoDeclared) this.sync.send({ kind: "undo" });
    this.#undoDeclared = true;
  }

  continueAs(input: unknown): void {
    const { execution } = this;
    const within = currentScope()?.within;
    if (within?.execution === execution) {
      // A try that is over has no say in the run.
      if (within.state !== "running") return;
      execution.reject("invalid_continuation", `step "${within.key}" continues the run: do so outside any step`);
      return;
    }
    try {
      const { text, emptied } = encode(input, { refuseBinary: false });
      if (emptied) this.misused(`the successor's input loses ${emptied}, which JSON empties: pass plain data`);
      execution.continueAs(parse(text, this.host.bigIntegers));
    } catch (error) {
      execution.reject("invalid_continuation", "the successor's input cannot be JSON", error);
    }
  }

  /** A wait has ended with no step open, so attempts count from 1 again. */
  restartAttempts(): void {
    if (this.attempt > 1) this.sync.send({ kind: "restart" });
    this.attempt = 1;
  }

  /** Warns of what works, but is likely to be a mistake. The test kit fails on it. */
  misused(message: string): void {
    this.host.logger.warn(`run ${this.runId}: ${message}`);
    this.host.probe?.misused(message);
  }

  passedOver(keys: string[]): void {
    if (keys.length === 0) return;
    const others = keys.length > 1 ? ` and ${keys.length - 1} more` : "";
    this.host.logger.warn(
      `run ${this.runId}: the handler has not asked for "${keys[0]}"${others}, which an earlier pass did: has its code changed?`,
    );
    for (const key of keys) this.host.probe?.passedOver(key);
  }

  /** Logs an error that nothing awaits, unless it only unwinds a branch that the handler left behind. */
  logStray(what: string, error: unknown): void {
    const unwinds = guarded(
      () => error instanceof Interrupted || (error instanceof DOMException && error.name === "AbortError"),
      false,
    );
    if (!unwinds) this.host.logger.warn(`run ${this.runId} ${what}: ${describe(error)}`);
  }

  async #execute(): Promise<Ending> {
    if (this.lease.lost) return { kind: "stopped" };
    const ctx = new Context(this, this.#granted, this.#handler.stepOptions);
    const ending = await this.#main.run(async () => this.#asJSON(await this.#handler.call(ctx, this.#granted.input)));
    if (!this.#granted.journal.undoing || ending.kind === "stopped") return ending;
    const undoing = new Execution(this, "undo");
    this.#current = undoing;
    return undoing.run(() => runUndos(undoing, this.#undos));
  }

  #asJSON(result: unknown): unknown {
    if (!this.#main.records) return null;
    try {
      const { text, emptied } = encode(result, { refuseBinary: false });
      if (emptied) this.misused(`the handler's result loses ${emptied}, which JSON empties: return plain data`);
      return parse(text, this.host.bigIntegers);
    } catch (error) {
      throw new PermanentError("invalid_result", `the handler's result cannot be JSON: ${describe(error)}`);
    }
  }

  async #finish(ending: Ending): Promise<LeaseOutcome> {
    const { lease } = this;
    const { server } = this.host;
    if (lease.lost) throw lease.lost.error;
    if (ending.kind === "threw") return this.#fail(ending.error);
    if (ending.kind === "stopped") return lease.call((ref, o) => server.releaseLease(ref, o));
    try {
      if (ending.kind === "waiting") return await lease.call((ref, o) => server.parkLease({ ...ref, after: ending.after }, o));
      const end = ending.kind === "returned" ? { result: ending.result } : { continue_as: { input: ending.input } };
      const keys = this.#main.waits.pendingEvents();
      const pending = keys.length > 0 ? keys : undefined;
      const delivered = Math.max(this.#main.lastGiven, this.#current.lastGiven);
      return await lease.call((ref, o) => server.completeLease({ ...ref, ...end, pending, delivered }, o));
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const [code, what] = REFUSALS[ending.kind];
      return this.#fail(new PermanentError(code, `the handler's ${what} was refused: ${error.message}`));
    }
  }

  #fail(thrown: unknown): Promise<LeaseOutcome> {
    const { logger, server, probe } = this.host;
    guarded(() => logger.error(`attempt ${this.attempt} of run ${this.runId} failed:`, thrown), undefined);
    probe?.failed(thrown);
    const report = this.#current.failures.report(thrown);
    return this.lease.call((ref, o) => server.failLease({ ...ref, ...report }, o));
  }
}
