import { PermanentError } from "./errors.js";
import type { Host } from "./host.js";
import { type Entry, isOutput, type Journal, type JournalRecord } from "./journal.js";
import { stringify } from "./json.js";
import { type HeldLease, isRefusal } from "./lease.js";
import type { JournalEntry, JournalHead, JournalPage } from "./models.js";
import { nextTurn, onAbort, sleep, Wakeup } from "./platform.js";

const BATCH_RECORDS = 1000;
const BATCH_BYTES = 4 << 20;
const POLL_SECONDS = 30;
// The least time between two calls that hold only chunks, resets and usage.
const OUTPUT_INTERVAL_MS = 100;

interface Outgoing {
  record: JournalRecord;
  /** The JSON text of a step's result. */
  json: string | undefined;
  /** An upper bound. */
  bytes: number;
}

export interface SyncListener {
  arrived(entry: Entry): void;
  refused(error: PermanentError): void;
  changed(): void;
}

/** Keeps a worker's copy of a journal in step with the server's for one lease: it sends records and takes in entries. */
export class JournalSync {
  readonly journal: Journal;
  /** The keys of the waits that are open, or will be once the queued records are stored. */
  readonly openWaits: Set<string>;
  /** When the first open wait's time runs out, if the server said that this is within a second. */
  soonDueAt: number | undefined;
  readonly #host: Host;
  readonly #lease: HeldLease;
  readonly #head: JournalHead;
  readonly #listener: SyncListener;
  readonly #stopping = new AbortController();
  readonly #sender = new Wakeup();
  readonly #poller = new Wakeup();
  readonly #queue: Outgoing[] = [];
  /** The results and failures that have been sent, until their entries come back without them. */
  readonly #own = new Map<string, Outgoing>();
  #queued = 0;
  #answered = 0;
  /** How many records must be answered before a step may run, and the steps that wait for that. */
  #barrier = 0;
  readonly #behindBarrier: { count: number; proceed(): void }[] = [];
  /** When a call that holds only output may begin. */
  #outputDueAt = 0;
  #outputRefused = false;

  constructor(host: Host, lease: HeldLease, journal: Journal, head: JournalHead, listener: SyncListener) {
    this.#host = host;
    this.#lease = lease;
    this.journal = journal;
    this.#head = head;
    this.#listener = listener;
    this.openWaits = new Set(head.open_waits);
  }

  /** Whether a record is not yet stored. */
  get busy(): boolean {
    return this.#answered < this.#queued;
  }

  /** Whether the step's result or failure is on its way to the server. */
  isSending(key: string): boolean {
    return this.#own.has(key);
  }

  /** Whether the entry was made during this lease. */
  isNew(entry: Entry): boolean {
    return entry.seq > this.#head.seq;
  }

  /** Reads what the cache lacks, and then sends and polls in the background until stop is called. */
  async start(): Promise<void> {
    const lose = (error: unknown) => {
      if (!this.#stopped) this.#lease.lose(error);
    };
    const forget = onAbort(this.#host.exiting, () => this.#stopping.abort());
    onAbort(this.#stopping.signal, forget);
    // With a wait open, the read also tells whether its time is nearly up.
    if (this.journal.seq < this.#head.seq || this.openWaits.size > 0) await this.#read(0).catch(lose);
    this.#sendAll().catch(lose);
    this.#poll().catch(lose);
  }

  stop(): void {
    this.#stopping.abort();
    this.#sender.notify();
    this.#poller.notify();
  }

  /** Queues a record. `json` is the text of its value or its wait. */
  send(record: JournalRecord, json?: string): void {
    const chars = json?.length ?? (record.error ? stringify(record).length : 0);
    const outgoing = { record, json: record.kind === "step" ? json : undefined, bytes: 3 * chars + 2048 };
    this.#queue.push(outgoing);
    this.#queued++;
    const key = keyOf(record);
    if (record.kind === "step" || record.kind === "failure") this.#own.set(key, outgoing);
    if (record.kind === "wait" || record.kind === "retry") this.openWaits.add(key);
    if (record.kind === "settle" || record.kind === "close" || record.kind === "undo") this.#barrier = this.#queued;
    this.#sender.notify();
  }

  /** Sends the queued output without waiting for more. */
  flush(): void {
    this.#outputDueAt = 0;
    this.#sender.notify();
  }

  /** Resolves once each settle, close and undo record so far is stored. It is undefined if they are. */
  barrier(): Promise<void> | undefined {
    if (this.#answered >= this.#barrier) return undefined;
    return new Promise((proceed) => this.#behindBarrier.push({ count: this.#barrier, proceed }));
  }

  get #stopped(): boolean {
    return this.#stopping.signal.aborted || this.#lease.lost !== undefined;
  }

  async #sendAll(): Promise<void> {
    while (!this.#stopped) {
      if (this.#queue.length === 0) await this.#sender.wait();
      // The records of one Promise.all then share a call.
      await nextTurn();
      const count = this.#nextBatchSize();
      if (count === 0) continue;
      const pauseMs = this.#outputDueAt - performance.now();
      if (pauseMs > 0 && this.#mayWait(count)) {
        await this.#sender.wait(pauseMs);
        continue;
      }
      const batch = this.#queue.splice(0, count).map(({ record }) => record);
      if (batch.some(isOutput) && !this.#host.probe) this.#outputDueAt = performance.now() + OUTPUT_INTERVAL_MS;
      await this.#append(batch);
      this.#answered += batch.length;
      while (this.#behindBarrier[0] && this.#behindBarrier[0].count <= this.#answered) this.#behindBarrier.shift()?.proceed();
      this.#poller.notify();
      this.#listener.changed();
    }
  }

  #nextBatchSize(): number {
    let count = 0;
    let bytes = 0;
    for (const next of this.#queue) {
      bytes += next.bytes;
      if (count === BATCH_RECORDS || (count > 0 && bytes > BATCH_BYTES)) break;
      count++;
    }
    return count;
  }

  /** Whether the next batch has room for more, and holds nothing that the handler waits on. */
  #mayWait(count: number): boolean {
    return count === this.#queue.length && count < BATCH_RECORDS && this.#queue.every(({ record }) => isOutput(record));
  }

  async #append(batch: JournalRecord[]): Promise<void> {
    // Readers must not get a stream with a hole in it.
    const records = this.#outputRefused ? batch.filter((record) => !isOutput(record)) : batch;
    if (records.length === 0) return;
    let page: JournalPage;
    try {
      const { server } = this.#host;
      const { signal } = this.#stopping;
      page = await this.#lease.call((ref, o) => server.appendJournal({ ...ref, after: this.journal.seq, records }, o), signal);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const [only] = records;
      if (only && records.length === 1) {
        this.#outputRefused ||= isOutput(only);
        this.#listener.refused(refusalOf(only, error));
      } else {
        for (const record of records) await this.#append([record]);
      }
      return;
    }
    this.soonDueAt = undefined;
    this.#takeIn(page);
    for (const record of records) {
      const settled = record.kind === "settle" && this.journal.latest(keyOf(record));
      if (settled) settled.settled = true;
    }
    if (page.more) await this.#read(0);
  }

  async #poll(): Promise<void> {
    // After a cancel request the server answers each poll at once.
    while (!this.#stopped && !this.#lease.signal.aborted) {
      if (this.openWaits.size === 0) {
        await this.#poller.wait();
        continue;
      }
      const { seq } = this.journal;
      await this.#read(POLL_SECONDS);
      // So does a server that is shutting down.
      if (this.journal.seq === seq) await sleep(50, this.#stopping.signal);
    }
  }

  async #read(seconds: number): Promise<void> {
    const { server } = this.#host;
    for (let more = true, wait_seconds = seconds; more; wait_seconds = 0) {
      const answered = this.#answered;
      const page = await this.#lease.call(
        (ref, o) => server.readJournal({ ...ref, after: this.journal.seq, wait_seconds }, o),
        this.#stopping.signal,
      );
      // If an append crossed this read, the append's answer may be the later one.
      if (answered === this.#answered) this.soonDueAt = undefined;
      this.#takeIn(page);
      more = page.more ?? false;
    }
  }

  #takeIn({ entries, due_in_seconds, cancel_requested }: JournalPage): void {
    if (this.#stopped) return;
    if (due_in_seconds !== undefined && due_in_seconds < 1) this.soonDueAt = performance.now() + due_in_seconds * 1000;
    for (const received of entries) {
      if (received.seq <= this.journal.seq) continue;
      const entry = this.#complete(received);
      this.journal.add(entry);
      if (!this.isNew(entry) || entry.kind === "part") continue;
      this.openWaits.delete(entry.key);
      this.#listener.arrived(entry);
    }
    if (cancel_requested) this.#lease.cancel();
    this.#listener.changed();
  }

  #complete({ value, own, ...entry }: JournalEntry): Entry {
    const sent = own ? this.#own.get(entry.key) : undefined;
    if (!sent) return { ...entry, json: this.#host.bigIntegers ? stringify(value) : JSON.stringify(value ?? null) };
    this.#own.delete(entry.key);
    const { error, hint, inside } = sent.record;
    return { ...entry, error, hint, inside, json: sent.json ?? "null" };
  }
}

function keyOf(record: JournalRecord): string {
  return record.wait?.key ?? record.key ?? "";
}

function refusalOf(record: JournalRecord, error: Error): PermanentError {
  if (record.kind === "usage") return new PermanentError("invalid_usage", `the handler's usage was refused: ${error.message}`);
  if (isOutput(record)) return new PermanentError("invalid_chunk", `a chunk was refused: ${error.message}`);
  if (record.wait) return new PermanentError("invalid_wait", `the wait "${record.wait.key}" was refused: ${error.message}`);
  const what = record.kind === "step" ? "result of step" : `${record.kind} record of`;
  return new PermanentError("invalid_checkpoint", `the ${what} "${keyOf(record)}" was refused: ${error.message}`);
}
