import type { JournalRecord } from "./journal.js";
import { parse } from "./json.js";
import type { JournalHead } from "./models.js";
import type { Pass } from "./pass.js";
import { currentScope } from "./scope.js";
import { encode } from "./stored.js";

/** Decides which of a pass's chunks and usage are sent, and as whose. */
export class Output {
  readonly #pass: Pass;
  /** How many of the records from outside any step an earlier pass has stored, and this one has yet to make. */
  #toSkip: number;
  /** The steps whose next try makes their chunks void. */
  readonly #streamed: Set<string>;
  #number = 0;

  constructor(pass: Pass, { written = 0, streamed = [] }: JournalHead) {
    this.#pass = pass;
    this.#toSkip = written;
    this.#streamed = new Set(streamed);
  }

  write(chunk: unknown, stream: string): void {
    const pass = this.#pass;
    try {
      const { text, emptied } = encode(chunk, { refuseBinary: true });
      if (emptied) pass.misused(`a chunk loses ${emptied}, which JSON empties: write plain data`);
      this.#add({ kind: "chunk", stream, value: parse(text, pass.host.bigIntegers) }, text);
    } catch (error) {
      pass.execution.reject("invalid_chunk", "a chunk cannot be JSON", error);
    }
  }

  usage(amounts: Readonly<Record<string, number | undefined>>): void {
    const given = Object.entries(amounts).filter((entry): entry is [string, number] => entry[1] !== undefined);
    const invalid = given.find(([, amount]) => !Number.isFinite(amount));
    if (invalid) {
      this.#pass.execution.reject("invalid_usage", `the usage "${invalid[0]}" is ${invalid[1]}, and must be a finite number`);
    } else {
      this.#add({ kind: "usage", usage: Object.fromEntries(given) }, JSON.stringify(given));
    }
  }

  /** Tells readers to drop what earlier tries of the step wrote. */
  beginTry(key: string): void {
    if (this.#streamed.delete(key)) this.#send({ kind: "reset", key });
  }

  #add(record: JournalRecord, json: string): void {
    const pass = this.#pass;
    const within = currentScope()?.within;
    if (within?.execution.pass !== pass) {
      // What the handler does as it unwinds is no part of its path, so a later pass would count differently.
      if (pass.execution.onPath && --this.#toSkip < 0) this.#send(record, json);
    } else if (record.kind === "usage") {
      this.#send({ ...record, key: within.key }, json);
    } else if (within.state === "running" && !within.execution.interrupted) {
      this.#streamed.add(within.key);
      this.#send({ ...record, key: within.key }, json);
    }
  }

  #send(record: JournalRecord, json?: string): void {
    this.#pass.sync.send({ ...record, number: ++this.#number }, json);
  }
}
