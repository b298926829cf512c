import type { Request } from "./delivery.js";
import type { Execution } from "./execution.js";
import type { Entry, JournalRecord } from "./journal.js";
import { parse, stringify } from "./json.js";
import type { Wait } from "./models.js";
import { onAbort } from "./platform.js";
import { encode } from "./stored.js";

const MOST_OPEN_CHILDREN = 100;
const MOST_PENDING = 1000;
// The inputs of a fan-out go in shares of about this many characters.
const SHARE_CHARS = 1 << 20;
// A handler that is on its way to throwing closes waits as it unwinds. Those closings must not be stored.
const CLOSE_DELAY_MS = 100;

/** Gives a wait's fields. It is called only if the wait must be opened, so that a replay does none of its work. */
export type WaitFields = () => Omit<Wait, "key">;

export interface WaitSettings {
  signal?: AbortSignal | undefined;
  /** Whether it is for a child or an event, which may come soon. */
  source?: "child" | "children" | "event";
}

/** Opens and closes the waits of one execution. */
export class Waits {
  /** How many pending waits are for children or events. */
  expecting = 0;
  /** When the closings that are held must be sent. */
  closeDueAt = Number.POSITIVE_INFINITY;
  readonly #execution: Execution;
  #closings: JournalRecord[] = [];
  readonly #openChildren = new Set<string>();
  /** The children that wait for their turn, each with the JSON of its wait. */
  readonly #heldChildren = new Map<Request, string[]>();
  /** The waits for events that the handler has asked for and has not been given. */
  readonly #owedEvents = new Set<string>();

  constructor(execution: Execution) {
    this.#execution = execution;
  }

  wait(key: string, fields: WaitFields, { signal, source }: WaitSettings): Promise<Entry> {
    return this.#execution.request(key, "wait", (request) => {
      const { pass } = this.#execution;
      const outer = request.within?.key;
      if (outer !== undefined) {
        pass.misused(
          `wait "${key}" is inside step "${outer}", which runs again from its start after the wait: move the wait out of the step`,
        );
      }
      if (source === "event") this.#owedEvents.add(key);
      if (signal?.aborted) return this.#giveUp(request, signal.reason);
      const forget = onAbort(signal, () => this.#giveUp(request, signal?.reason));
      if (source) this.expecting++;
      request.onEnd = () => {
        forget();
        if (source) this.expecting--;
        this.#heldChildren.delete(request);
      };
      if (pass.sync.journal.outcome(key)) return;
      if (pass.sync.openWaits.has(key)) {
        if (source === "child") this.#openChildren.add(key);
      } else if (source === "child") {
        this.#heldChildren.set(request, this.#encode(request, fields));
        this.#openHeldChildren();
      } else if (this.#execution.mayBegin(request)) {
        this.#open(this.#encode(request, fields));
      }
    });
  }

  /** The server has ended the wait or the step with this key. */
  ended(key: string): void {
    if (this.#openChildren.delete(key)) this.#openHeldChildren();
  }

  /** The handler has been given the outcome of the wait or the step with this key. */
  given(key: string): void {
    this.#owedEvents.delete(key);
  }

  /** The waits that may hold an event which the handler never got. */
  pendingEvents(): string[] {
    const { journal } = this.#execution.pass.sync;
    return [...this.#owedEvents].filter((key) => journal.outcome(key)?.kind !== "closed").slice(0, MOST_PENDING);
  }

  sendClosings(): void {
    for (const record of this.#closings) this.#execution.pass.sync.send(record);
    this.dropClosings();
  }

  dropClosings(): void {
    this.#closings = [];
    this.closeDueAt = Number.POSITIVE_INFINITY;
  }

  #openHeldChildren(): void {
    for (const [request, texts] of this.#heldChildren) {
      if (this.#openChildren.size >= MOST_OPEN_CHILDREN || !this.#execution.mayBegin(request)) return;
      this.#heldChildren.delete(request);
      this.#openChildren.add(request.key);
      this.#open(texts);
    }
  }

  #open(texts: string[]): void {
    const { sync, host } = this.#execution.pass;
    for (const text of texts) sync.send({ kind: "wait", wait: parse(text, host.bigIntegers) as Wait }, text);
  }

  /** Gives the JSON of the records that open the wait, or none if it is not valid. */
  #encode({ key, within }: Request, fields: WaitFields): string[] {
    try {
      return sharesOf({ ...fields(), key, inside: within?.key }).map((share) => {
        const { text, emptied } = encode(share, { refuseBinary: false });
        if (emptied && !share.question)
          this.#execution.pass.misused(`the input of "${key}" loses ${emptied}, which JSON empties: pass plain data`);
        return text;
      });
    } catch (error) {
      this.#execution.reject("invalid_wait", `the wait "${key}" is not valid`, error);
      return [];
    }
  }

  #giveUp(request: Request, reason: unknown): void {
    const execution = this.#execution;
    const { key, askedAt } = request;
    // A signal that follows ctx.signal aborts because the run is ending. The wait then gets Interrupted.
    if (execution.pass.lease.signal.aborted || !execution.giveUp(request, reason)) return;
    if (!execution.records || execution.pass.sync.journal.latest(key)?.kind === "closed") return;
    const now = performance.now();
    this.#closings.push({ kind: "close", key, seconds: (now - askedAt) / 1000 });
    this.closeDueAt = Math.min(this.closeDueAt, now + CLOSE_DELAY_MS);
  }
}

/** Splits a fan-out's inputs, so that no one record is too large. */
function sharesOf(wait: Wait): Wait[] {
  const { children } = wait;
  if (!children?.inputs) return [wait];
  const shares = [{ ...children, offset: 0, inputs: [] as unknown[] }];
  let chars = 0;
  for (const [offset, input] of children.inputs.entries()) {
    const { length } = stringify(input);
    if (chars > 0 && chars + length > SHARE_CHARS) {
      shares.push({ ...children, offset, inputs: [] });
      chars = 0;
    }
    chars += length;
    shares.at(-1)?.inputs.push(input);
  }
  return shares.map((share) => ({ ...wait, children: share }));
}
