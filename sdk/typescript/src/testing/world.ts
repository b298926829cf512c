import type { ChildRuns, RunError, Wait } from "../models.js";

/** How a child run ended, and how much virtual time it took. */
export interface ChildEnd {
  outcome: { run_id: string; status: string; result: unknown; error: RunError | null };
  elapsedMs: number;
}

/** Gives how the child ends, or says what keeps it from ending. */
export type StartChild = (handler: string, input: unknown) => Promise<ChildEnd | string>;

/** What a test has given for a wait: its outcome and how long that takes to come, or else what is missing. */
export type Forecast = { afterMs: number; value: unknown; parts?: unknown[]; answeredBy?: string } | { missing: string };

export interface Event {
  /** The order of arrival. */
  place: number;
  name: string;
  payload: unknown;
}

/** What a test gives a run from outside. */
export interface Givens {
  /** By the question's key. Null declines. */
  answers?: Record<string, unknown> | undefined;
  /** Who answers, by the question's key. "tester" by default. */
  answeredBy?: Record<string, string> | undefined;
  /** The payloads of each name's events. All are there from the start, in this order. */
  events?: Record<string, unknown[]> | undefined;
}

/** What is outside a run under test: the answers, the events and the children. */
export class World {
  readonly #answers: Record<string, unknown>;
  readonly #answeredBy: Map<string, string>;
  readonly #startChild: StartChild;
  #inbox: Event[];

  constructor({ answers = {}, answeredBy = {}, events = {} }: Givens, startChild: StartChild) {
    this.#answers = answers;
    this.#answeredBy = new Map(Object.entries(answeredBy));
    this.#startChild = startChild;
    const all = Object.entries(events).flatMap(([name, payloads]) => {
      if (!Array.isArray(payloads)) throw new TypeError(`events.${name} must be an array, with a payload for each event`);
      return payloads.map((payload) => ({ name, payload }));
    });
    this.#inbox = all.map((event, place) => ({ ...event, place }));
  }

  /** Takes what a wait for events is owed, and gives its outcome. */
  takeEvents({
    event,
    events = event === undefined ? [] : [event],
    take_all,
  }: Wait): { value: unknown; taken: Event[] } | undefined {
    const taken = this.#inbox.filter(({ name }) => events.includes(name)).slice(0, take_all ? undefined : 1);
    const [first] = taken;
    this.#inbox = this.#inbox.filter((each) => !taken.includes(each));
    if (take_all) return { value: { payloads: taken.map(({ payload }) => payload) }, taken };
    return first && { value: { name: first.name, payload: first.payload }, taken };
  }

  putBack(events: Event[]): void {
    this.#inbox = [...this.#inbox, ...events].sort((a, b) => a.place - b.place);
  }

  async forecast({
    key,
    question,
    child,
    children,
    event,
    events = event === undefined ? undefined : [event],
  }: Wait): Promise<Forecast> {
    if (question) {
      if (!Object.hasOwn(this.#answers, key))
        return { missing: `the answer to "${key}" (${question.message}): give it in answers` };
      const payload = this.#answers[key];
      const answeredBy = this.#answeredBy.get(key) ?? "tester";
      return { afterMs: 0, value: payload === null ? { declined: true } : { payload }, answeredBy };
    }
    if (child) {
      const end = await this.#startChild(child.handler, child.input);
      return typeof end === "string" ? { missing: end } : { afterMs: end.elapsedMs, value: end.outcome };
    }
    if (children) return this.#fanOut(children);
    if (events) return { missing: `the event ${events.map((name) => `"${name}"`).join(" or ")} at "${key}": give it in events` };
    // A sleep ends only when its time runs out.
    return { afterMs: Number.POSITIVE_INFINITY, value: null };
  }

  async #fanOut({ handler, inputs = [], count, concurrency = 100 }: ChildRuns): Promise<Forecast> {
    const freeAt = new Array<number>(Math.min(concurrency, count)).fill(0);
    const parts: unknown[] = [];
    for (const input of inputs) {
      const end = await this.#startChild(handler, input);
      if (typeof end === "string") return { missing: end };
      const start = Math.min(...freeAt);
      freeAt[freeAt.indexOf(start)] = start + end.elapsedMs;
      parts.push(end.outcome);
    }
    return { afterMs: Math.max(0, ...freeAt), value: { count }, parts };
  }
}
