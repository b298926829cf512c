import type { JournalRecord } from "../journal.js";
import type { JournalEntry, JournalPage, Wait } from "../models.js";
import type { Event, Forecast, World } from "./world.js";

interface OpenWait {
  wait: Wait;
  /** When its time runs out, and when the forecast comes true. Either may be never. */
  until: number;
  comesAt: number;
  forecast: Forecast;
}

const NEVER = Number.POSITIVE_INFINITY;

/** A run's journal and open waits, kept as the server keeps them, in virtual time. */
export class MemoryJournal {
  /** Milliseconds since the run began. */
  now = 0;
  seq = 0;
  readonly waits = new Map<string, OpenWait>();
  /** By key, in order of seq. */
  readonly entries = new Map<string, JournalEntry>();
  readonly #world: World;
  readonly #beganAt = Date.now();
  readonly #takenEvents = new Map<string, Event[]>();
  /** The inputs so far of each fan-out. */
  readonly #inputs = new Map<string, unknown[]>();
  /** When each throttle next allows a cost to be spent. */
  readonly #rates = new Map<string, number>();

  constructor(world: World) {
    this.#world = world;
  }

  page(after = 0): JournalPage {
    return { entries: [...this.entries.values()].filter(({ seq }) => seq > after) };
  }

  async store(record: JournalRecord): Promise<void> {
    const { kind, key = "", wait, after_seconds, ...detail } = record;
    if (kind === "step" || kind === "failure") {
      this.#put({ ...detail, key, kind: kind === "step" ? "value" : kind });
    } else if (kind === "retry") {
      await this.#open({ key, after_seconds, failed_tries: record.tries });
    } else if (kind === "close") {
      this.waits.delete(key);
      this.#world.putBack(this.#takenEvents.get(key) ?? []);
      this.#takenEvents.delete(key);
      this.#put({ key, kind: "closed", seconds: record.seconds });
    } else if (kind === "settle") {
      const entry = this.entries.get(key);
      if (entry) entry.settled = true;
    } else if (wait) {
      await this.#open(wait);
    }
  }

  /** Ends the waits that are over, in the order that they ended. */
  endWaits(): void {
    for (const { wait } of this.waits.values()) {
      const found = this.#world.takeEvents(wait);
      if (!found) continue;
      this.#takenEvents.set(wait.key, found.taken);
      this.#end(wait, found.value);
    }
    const over = [...this.waits.values()].filter((open) => endOf(open) <= this.now).sort((a, b) => endOf(a) - endOf(b));
    for (const { wait, forecast, comesAt, until } of over) {
      if ("missing" in forecast || comesAt > until) {
        this.#end(wait, { timed_out: true });
        continue;
      }
      for (const [place, value] of forecast.parts?.entries() ?? []) {
        this.#put({ key: `${wait.key}\x1f${place}`, kind: "part", inside: wait.key, place, value });
      }
      this.#end(wait, forecast.value, forecast.answeredBy);
    }
  }

  /** Moves time on to the end of the first wait, and tells whether any has one. */
  skipAhead(): boolean {
    const next = Math.min(...Array.from(this.waits.values(), endOf));
    if (next === NEVER) return false;
    this.now = Math.max(this.now, next);
    this.endWaits();
    return true;
  }

  /** What the open waits need and the test has not given. */
  missing(): string[] {
    return [...this.waits.values()].flatMap(({ forecast }) => ("missing" in forecast ? [forecast.missing] : []));
  }

  /** Has failures tried again, with the closings that followed them, and gives what was struck. */
  strike(keys: string[]): JournalEntry[] {
    const named = new Set(keys);
    const struck: JournalEntry[] = [];
    let afterFailure = false;
    for (const entry of this.entries.values()) {
      const isFailure = entry.kind === "failure" && !entry.settled && named.has(entry.key);
      afterFailure ||= isFailure;
      if (isFailure || (entry.kind === "closed" && (afterFailure || named.has(entry.key)))) struck.push(entry);
    }
    for (const { key } of struck) this.#put({ key, kind: "retry" });
    return struck;
  }

  async #open(share: Wait): Promise<void> {
    let wait = share;
    if (share.children) {
      const { offset = 0, inputs = [], count } = share.children;
      const all = [...(this.#inputs.get(share.key) ?? []).slice(0, offset), ...inputs];
      this.#inputs.set(share.key, all);
      if (all.length < count) return;
      wait = { ...share, children: { ...share.children, inputs: all } };
    }
    const forecast = await this.#world.forecast(wait);
    const comesAt = "missing" in forecast ? NEVER : this.now + forecast.afterMs;
    this.waits.set(wait.key, { wait, until: this.#until(wait), comesAt, forecast });
  }

  /** For a throttle, this reserves the time. */
  #until({ until, after_seconds = NEVER, throttle }: Wait): number {
    if (!throttle) return until ? Date.parse(until) - this.#beganAt : this.now + after_seconds * 1000;
    const { name, limit, per_seconds, cost } = throttle;
    const at = Math.max(this.#rates.get(name) ?? 0, this.now);
    this.#rates.set(name, at + (per_seconds * 1000 * cost) / limit);
    return at;
  }

  #end({ key, inside, failed_tries }: Wait, value: unknown, answered_by?: string): void {
    this.waits.delete(key);
    this.#put(failed_tries ? { key, kind: "retry", tries: failed_tries } : { key, kind: "value", value, inside, answered_by });
  }

  #put(entry: Omit<JournalEntry, "seq">): void {
    this.entries.delete(entry.key);
    this.entries.set(entry.key, { ...entry, seq: ++this.seq });
  }
}

function endOf({ until, comesAt }: OpenWait): number {
  return Math.min(until, comesAt);
}
