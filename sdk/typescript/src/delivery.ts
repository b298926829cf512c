import type { Entry, Journal } from "./journal.js";
import type { Try } from "./steps.js";

/** A step or a wait that the handler has asked for, and whose outcome it has not been given. */
export interface Request {
  readonly key: string;
  readonly kind: "step" | "wait";
  /** The try whose function asked. */
  readonly within: Try | undefined;
  readonly askedAt: number;
  resolve(entry: Entry): void;
  reject(error: unknown): void;
  /** Called when the request is no longer pending. */
  onEnd?: () => void;
  /** Called when the pause between two tries of a step is over. */
  onRetry?: (() => void) | undefined;
}

/**
 * Decides which entry the handler is given next.
 *
 * It keeps to the journal's order, live and on replay, so that a race has the same winner on every pass.
 */
export class Delivery {
  readonly pending = new Map<string, Request>();
  /** How many of the pending requests are for steps. */
  pendingSteps = 0;
  readonly #journal: Journal;
  /** The index of the first entry that is neither delivered nor passed. */
  #cursor: number;
  /** The keys that have been delivered or given up. */
  readonly #ended = new Set<string>();
  /** The entries that were asked for inside a step. Only that step's function sees them, so they need not wait their turn. */
  #outOfTurn: Entry[] = [];
  #sorted = true;
  readonly #passedOver = new Set<string>();

  constructor(journal: Journal, cursor: number) {
    this.#journal = journal;
    this.#cursor = cursor;
  }

  /** Of the last entry that was delivered or passed. */
  get seq(): number {
    return this.#journal.entries[this.#cursor - 1]?.seq ?? 0;
  }

  add(request: Request): void {
    this.pending.set(request.key, request);
    this.#ended.delete(request.key);
    if (request.kind === "step") this.pendingSteps++;
    if (request.within) request.within.blockedOn++;
    const entry = this.#journal.outcome(request.key);
    if (entry) this.arrived(entry);
  }

  /** Tells whether the request was still pending. */
  remove(request: Request): boolean {
    if (this.pending.get(request.key) !== request) return false;
    this.pending.delete(request.key);
    this.#ended.add(request.key);
    if (request.kind === "step") this.pendingSteps--;
    if (request.within) request.within.blockedOn--;
    request.onEnd?.();
    return true;
  }

  arrived(entry: Entry): void {
    const request = this.pending.get(entry.key);
    if (entry.kind === "retry") {
      request?.onRetry?.();
    } else if (request?.within) {
      this.#outOfTurn.push(entry);
      this.#sorted = false;
    } else if (request && entry.seq <= this.seq) {
      // It was passed over. Going back to it keeps the order of the entries behind it.
      this.#cursor = this.#journal.indexOf(entry);
    }
  }

  /** The entry to deliver now, if there is one. */
  next(): Entry | undefined {
    if (!this.#sorted) this.#outOfTurn.sort((a, b) => b.seq - a.seq);
    this.#sorted = true;
    for (let entry = this.#outOfTurn.pop(); entry; entry = this.#outOfTurn.pop()) {
      if (this.pending.has(entry.key)) return entry;
    }
    const head = this.head();
    return head && head.kind !== "closed" && this.pending.has(head.key) ? head : undefined;
  }

  /** The first entry that is not passed in silence. */
  head(): Entry | undefined {
    for (; ; this.#cursor++) {
      const entry = this.#journal.entries[this.#cursor];
      if (!entry || !this.#isSilent(entry)) return entry;
    }
  }

  /** Whether an entry that has been asked for is waiting for its turn. */
  isBacklogged(): boolean {
    for (const key of this.pending.keys()) if (this.#journal.outcome(key)) return true;
    return false;
  }

  /** Moves past the entries that have not been asked for, up to the first that has, and gives the keys not passed before. */
  passOver(): string[] {
    const keys: string[] = [];
    for (let head = this.head(); head && !this.pending.has(head.key); head = this.head()) {
      if (!this.#passedOver.has(head.key)) keys.push(head.key);
      this.#passedOver.add(head.key);
      this.#cursor++;
    }
    return keys;
  }

  #isSilent(entry: Entry): boolean {
    if (this.#journal.outcome(entry.key) !== entry || this.#ended.has(entry.key)) return true;
    // Only its step's function can ask for an inner entry, and is then served out of turn.
    return entry.inside !== undefined && !this.pending.has(entry.key);
  }
}
