import type { AppendJournalParams, JournalEntry } from "./models.js";

/** One thing that a handler did. */
export type JournalRecord = AppendJournalParams["records"][number];

/** Whether a record is for the run's readers, and so makes no entry. */
export function isOutput({ kind }: JournalRecord): boolean {
  return kind === "chunk" || kind === "reset" || kind === "usage";
}

/** The value is kept as JSON text, so a handler that changes a result does not change what the next pass gets. */
export interface Entry extends Omit<JournalEntry, "value" | "own"> {
  json: string;
}

// What an entry takes beside its texts.
const ENTRY_BYTES = 250;
const CACHE_BYTES = 256 << 20;

/** What a worker has of one run's journal. */
export class Journal {
  /** In order of seq, with those that have been replaced. */
  readonly entries: Entry[] = [];
  bytes = 0;
  readonly #latest = new Map<string, Entry>();
  readonly #parts = new Map<string, Entry[]>();

  get seq(): number {
    return this.entries.at(-1)?.seq ?? 0;
  }

  add(entry: Entry): void {
    this.entries.push(entry);
    const detail = entry.error ? JSON.stringify([entry.error, entry.hint]).length : 0;
    this.bytes += ENTRY_BYTES + 2 * (entry.key.length + entry.json.length + detail);
    if (entry.kind !== "part") {
      this.#latest.set(entry.key, entry);
      return;
    }
    const wait = entry.inside ?? "";
    const parts = this.#parts.get(wait) ?? [];
    parts[entry.place ?? 0] = entry;
    this.#parts.set(wait, parts);
  }

  latest(key: string): Entry | undefined {
    return this.#latest.get(key);
  }

  /** The key's entry, unless its step or wait is still to be begun. */
  outcome(key: string): Entry | undefined {
    const entry = this.#latest.get(key);
    return entry?.kind === "retry" ? undefined : entry;
  }

  /** Where in `entries` an entry is. */
  indexOf({ seq }: Entry): number {
    let [low, high] = [0, this.entries.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.entries[middle]?.seq ?? seq) < seq) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The outcomes of a wait's children, in the order of their inputs. */
  parts(key: string): readonly Entry[] {
    return this.#parts.get(key) ?? [];
  }
}

/** Keeps the journals that were used last, so that a run which comes back fetches only what is new. */
export class JournalCache {
  readonly #journals = new Map<string, Journal>();
  #bytes = 0;

  /** Removes the run's journal, so that no two passes share one. It is empty if there was none. */
  take(runId: string, serverSeq: number): Journal {
    const journal = this.remove(runId);
    // A journal that is ahead of the server's dates from before a restore of the database.
    return journal && journal.seq <= serverSeq ? journal : new Journal();
  }

  put(runId: string, journal: Journal): void {
    this.remove(runId);
    if (journal.bytes === 0 || journal.bytes > CACHE_BYTES) return;
    this.#journals.set(runId, journal);
    this.#bytes += journal.bytes;
    for (const oldest of this.#journals.keys()) {
      if (this.#bytes <= CACHE_BYTES) break;
      this.remove(oldest);
    }
  }

  remove(runId: string): Journal | undefined {
    const journal = this.#journals.get(runId);
    this.#journals.delete(runId);
    this.#bytes -= journal?.bytes ?? 0;
    return journal;
  }
}
