import type { JournalRecord } from "../journal.js";
import { stringify } from "../json.js";

export type Usage = Record<string, number>;

/** What a handler wrote. The step is null outside any. */
export interface Chunk {
  stream: string;
  step: string | null;
  data: unknown;
}

/** A run's chunks and usage, kept as the server keeps them. */
export class MemoryOutput {
  /** Those that no reset has made void. */
  chunks: Chunk[] = [];
  readonly #usage: { step: string | undefined; amounts: Usage }[] = [];
  /** The records from outside any step, each with the journal's seq as it was stored. */
  #written: { text: string; seq: number }[] = [];
  /** Those that a retry may or may not make again. */
  readonly #unsure: string[] = [];

  /** What a lease is told. */
  head(): { written: number; streamed: string[] } {
    return { written: this.#written.length, streamed: [...new Set(this.chunks.flatMap(({ step }) => step ?? []))] };
  }

  store({ kind, key, stream = "text", value = null, usage = {} }: JournalRecord, seq: number): void {
    if (key === undefined && !this.#count(stringify([kind, stream, value, usage]), seq)) return;
    if (kind === "usage") this.#usage.push({ step: key, amounts: usage });
    else if (kind === "reset") this.chunks = this.chunks.filter(({ step }) => step !== key);
    else this.chunks.push({ stream, step: key ?? null, data: value });
  }

  /** A retry may take another path from the entry with this seq on. */
  doubtFrom(seq: number): void {
    for (const written of this.#written) if (written.seq >= seq) this.#unsure.push(written.text);
    this.#written = this.#written.filter((written) => written.seq < seq);
  }

  /** Of one step, or of the run without its children. */
  usage(key?: string): Usage {
    return sumOf(this.#usage.filter(({ step }) => key === undefined || step === key).map(({ amounts }) => amounts));
  }

  /** Notes a record from outside any step, and tells whether it is new. */
  #count(text: string, seq: number): boolean {
    this.#written.push({ text, seq });
    const index = this.#unsure.indexOf(text);
    if (index >= 0) this.#unsure.splice(index, 1);
    return index < 0;
  }
}

export function sumOf(all: Usage[]): Usage {
  const sums = new Map<string, number>();
  // The server sums decimals, so 0.1 and 0.2 make 0.3.
  for (const [name, amount] of all.flatMap(Object.entries))
    sums.set(name, Number(((sums.get(name) ?? 0) + amount).toPrecision(15)));
  return Object.fromEntries(sums);
}
