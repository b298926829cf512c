import type { Client } from "./client.js";
import type { JournalCache } from "./journal.js";

export type Logger = Pick<Console, "info" | "warn" | "error">;

/** What a pass calls on the server, or on the test kit's stand-in for it. */
export type LeaseServer = Pick<
  Client,
  | "appendJournal"
  | "readJournal"
  | "heartbeatLease"
  | "saveArtifact"
  | "parkLease"
  | "completeLease"
  | "failLease"
  | "releaseLease"
>;

/** What a pass has of its worker. */
export interface Host {
  server: LeaseServer;
  logger: Logger;
  bigIntegers: boolean;
  journals: JournalCache;
  /** As a worker stops it takes no new steps, then gives up on those in flight, and at last on the server. */
  draining: AbortSignal;
  abandoning: AbortSignal;
  exiting: AbortSignal;
  probe?: Probe;
}

/** How the test kit watches and steers a pass. */
export interface Probe {
  /** The handler asked for a step or a wait. */
  reached(key: string): void;
  /** The handler did not ask for the journal's next entry. */
  passedOver(key: string): void;
  /** The handler did what a worker only warns of. */
  misused(message: string): void;
  /** The handler threw, and the attempt fails. */
  failed(error: unknown): void;
  /** Whether to give the run back before anything new begins, so that it is replayed. */
  readonly wantsReplay: boolean;
  /** Whether to end the lease as soon as the pass is quiet. */
  readonly skipsGrace: boolean;
}
