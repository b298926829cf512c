// The server's bounds on one poll.
export const MOST_HANDLERS = 1000;
const MOST_SLOTS = 1_000_000;

// With two polls open, a run finds one of them while the other is being answered.
const USUAL_POLLS = 2;
const MOST_POLLS = 4;

const LONG_SECONDS = 30;
const SHORT_SECONDS = 1;

export interface Poll<Handler> {
  slots: Map<Handler, number>;
  seconds: number;
}

/**
 * Decides when a poll opens and what it asks for. docs/journal.md gives the rules.
 *
 * A slot is free, named by one open poll, or filled by a run, so no lease ever waits for one.
 * Each method gives the poll that its caller must now open, if there is one.
 */
export class Slots<Handler> {
  #free: Map<Handler, number>;
  #open: Poll<Handler>[] = [];

  constructor(handlers: Handler[], concurrency: number) {
    this.#free = new Map(handlers.map((handler) => [handler, Math.min(concurrency, MOST_SLOTS)]));
  }

  /** Frees the slot of a run. */
  release(handler: Handler): Poll<Handler> | undefined {
    this.#add(handler, 1);
    return this.nextPoll();
  }

  /** Frees the slots of a poll that its leases have not filled. */
  answered(poll: Poll<Handler>, leased: Handler[]): Poll<Handler> | undefined {
    this.#open = this.#open.filter((other) => other !== poll);
    for (const [handler, count] of poll.slots) this.#add(handler, count);
    for (const handler of leased) this.#add(handler, -1);
    // These slots join the short poll's when that ends, so an idle worker's polls merge.
    return leased.length === 0 && this.#shortIsOpen() ? undefined : this.nextPoll();
  }

  nextPoll(): Poll<Handler> | undefined {
    const open = this.#open;
    if (this.#free.size === 0 || open.length === MOST_POLLS) return undefined;
    const isNamed = (handler: Handler) => open.some(({ slots }) => slots.has(handler));
    if (open.length >= USUAL_POLLS && [...this.#free.keys()].every(isNamed)) return undefined;
    // No further poll can open, so one must end soon and take up the slots that are freed meanwhile.
    const short = open.length === MOST_POLLS - 1 && !this.#shortIsOpen();
    const poll = { slots: this.#free, seconds: short ? SHORT_SECONDS : LONG_SECONDS };
    this.#free = new Map();
    open.push(poll);
    return poll;
  }

  #add(handler: Handler, count: number): void {
    const free = (this.#free.get(handler) ?? 0) + count;
    if (free > 0) this.#free.set(handler, free);
    else this.#free.delete(handler);
  }

  #shortIsOpen(): boolean {
    return this.#open.some(({ seconds }) => seconds === SHORT_SECONDS);
  }
}
