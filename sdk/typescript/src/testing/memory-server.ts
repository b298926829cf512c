import type { HandlerOptions } from "../handler.js";
import type { LeaseServer } from "../host.js";
import { isOutput } from "../journal.js";
import type * as models from "../models.js";
import type { JournalLease } from "../pass.js";
import { onAbort } from "../platform.js";
import type { CallOptions, UploadOptions } from "../request.js";
import { type Content, prepareUpload } from "../upload.js";
import type { MemoryJournal } from "./memory-journal.js";
import { MemoryOutput } from "./memory-output.js";

/** How a run ends. */
export interface End {
  status: "succeeded" | "failed";
  result: unknown;
  error: models.RunError | null;
  continuedAs: { input: unknown } | null;
}

/** Stands in for the server, for one run. */
export class MemoryServer implements LeaseServer {
  /** Set once the run has ended, its undos included. */
  end: End | undefined;
  attempt = 1;
  /** What the last lease left: a run that waits, or the keys that a failed attempt struck. */
  parked = false;
  struck: string[] = [];
  /** What kept a record from being stored, which is a fault of the test. */
  fault: { error: unknown } | undefined;
  readonly artifacts = new Map<string, Blob>();
  readonly output = new MemoryOutput();
  readonly #journal: MemoryJournal;
  readonly #options: HandlerOptions;
  #undoDeclared = false;
  /** How the run will end once its undos have run. */
  #undoingFor: End | undefined;
  #leasedAtSeq = 0;
  #attemptBeganAtSeq = 0;

  constructor(journal: MemoryJournal, options: HandlerOptions) {
    this.#journal = journal;
    this.#options = options;
  }

  get undoing(): boolean {
    return this.#undoingFor !== undefined;
  }

  /** Whether a step or a wait has ended in this lease. */
  get hasNewEntries(): boolean {
    return this.#journal.seq > this.#leasedAtSeq;
  }

  lease(runId: string, input: unknown): JournalLease {
    const { seq, waits } = this.#journal;
    this.#leasedAtSeq = seq;
    this.parked = false;
    this.struck = [];
    return {
      lease_token: "",
      run_id: runId,
      namespace: "default",
      handler: "test",
      handler_version: this.#options.version ?? 1,
      input,
      attempt: this.attempt,
      lease_seconds: 30,
      checkpoints: {},
      large_checkpoints: [],
      traceparent: "",
      journal: {
        seq,
        open_waits: [...waits.keys()],
        undo_declared: this.#undoDeclared,
        undoing: this.undoing,
        ...this.output.head(),
      },
    };
  }

  async appendJournal({ records, after }: models.AppendJournalParams): Promise<models.JournalPage> {
    try {
      for (const record of records) {
        if (record.kind === "undo") this.#undoDeclared = true;
        else if (record.kind === "restart") this.attempt = 1;
        else if (isOutput(record)) this.output.store(record, this.#journal.seq);
        else await this.#journal.store(record);
      }
    } catch (error) {
      this.fault = { error };
      throw error;
    }
    this.#journal.endWaits();
    return this.#journal.page(after);
  }

  async readJournal({ after, wait_seconds }: models.ReadJournalParams, options?: CallOptions): Promise<models.JournalPage> {
    // Time stands still during a lease, so only an append can bring an entry.
    if (wait_seconds) await new Promise<void>((resolve) => onAbort(options?.signal, resolve));
    return this.#journal.page(after);
  }

  async heartbeatLease(): Promise<models.LeaseState> {
    return { cancel_requested: false };
  }

  async saveArtifact(
    content: Content,
    { name = "" }: models.SaveArtifactParams,
    options: UploadOptions = {},
  ): Promise<models.Artifact> {
    const { body, contentType } = prepareUpload(content, "application/octet-stream", "", options);
    const bytes = await new Response(body).arrayBuffer();
    this.artifacts.set(name, new Blob([bytes], { type: contentType }));
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
    const sha256 = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
    return {
      id: `artifact_${name}`,
      name,
      size: bytes.byteLength,
      sha256,
      content_type: contentType,
      updated_at: new Date().toISOString(),
    };
  }

  async releaseLease(): Promise<models.LeaseOutcome> {
    return { status: "queued" };
  }

  async parkLease(): Promise<models.LeaseOutcome> {
    this.parked = true;
    const pausing = [...this.#journal.waits.values()].some(({ wait }) => wait.failed_tries);
    if (!pausing && !this.undoing) this.attempt = 1;
    return { status: "waiting" };
  }

  async completeLease({ result = null, continue_as }: models.CompleteLeaseParams): Promise<models.LeaseOutcome> {
    // The last step is replayed too.
    if (this.hasNewEntries) return { status: "queued" };
    const continuedAs = continue_as ? { input: continue_as.input } : null;
    this.end = this.#undoingFor ?? { status: "succeeded", result, error: null, continuedAs };
    return this.end;
  }

  async failLease({
    error,
    retryable,
    retry_after_seconds = 0,
    strike = [],
  }: models.FailLeaseParams): Promise<models.LeaseOutcome> {
    const { maxAttempts = 3, initialBackoffMs = 1000, maxBackoffMs = 60_000 } = this.#options;
    const journal = this.#journal;
    const struck = journal.strike(strike);
    this.struck = struck.map(({ key }) => key);
    if (struck[0]) this.output.doubtFrom(struck[0].seq);
    const onlyReplayed = struck.some(({ key, seq }) => key === error.step && seq <= this.#attemptBeganAtSeq);
    this.#attemptBeganAtSeq = journal.seq;
    if (retryable && !this.undoing && (onlyReplayed || this.attempt < maxAttempts)) {
      journal.now += Math.max(Math.min(initialBackoffMs * 2 ** (this.attempt - 1), maxBackoffMs), retry_after_seconds * 1000);
      journal.endWaits();
      if (!onlyReplayed) this.attempt++;
      return { status: "queued" };
    }
    const end: End = this.#undoingFor ?? { status: "failed", result: null, error, continuedAs: null };
    if (this.undoing || !this.#undoDeclared) {
      this.end = end;
      return end;
    }
    this.#undoingFor = end;
    journal.waits.clear();
    return { status: "queued" };
  }
}
