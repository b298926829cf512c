import type { Problem, RunError } from "./models.js";

/** The base of this package's errors. */
export class TenureError extends Error {
  override name = "TenureError";
}

/** The server refused a request, or failed at it. */
export class APIError extends TenureError {
  override name = "APIError";
  readonly problem: Problem;
  readonly status: number;
  readonly code: string;
  readonly requestId: string;
  readonly retryable: boolean;
  /** The seconds that the server asked to be left alone for. */
  readonly retryAfter: number | undefined;

  constructor(problem: Problem, retryAfter?: number) {
    super(`${problem.detail} (${problem.status} ${problem.code}, request ${problem.request_id})`);
    this.problem = problem;
    this.status = problem.status;
    this.code = problem.code;
    this.requestId = problem.request_id;
    this.retryable = problem.retryable;
    this.retryAfter = retryAfter;
  }
}

/** No whole answer came, so the request may or may not have taken effect. */
export class TransportError extends TenureError {
  override name = "TransportError";
  readonly requestId: string;

  constructor(message: string, requestId: string, options?: { cause?: unknown }) {
    super(`${message} (request ${requestId})`, options);
    this.requestId = requestId;
  }
}

/** The server took longer than the timeout. */
export class RequestTimeout extends TransportError {
  override name = "RequestTimeout";
}

/** A wait's timeout came before what it waited for. */
export class WaitTimeout extends TenureError {
  override name = "WaitTimeout";
}

/** A run that was waited for ended as failed, cancelled or timed_out. */
export class RunFailed extends TenureError {
  override name = "RunFailed";
  readonly runId: string;
  readonly status: string;
  readonly code: string | undefined;

  constructor(runId: string, status: string, error: RunError | null) {
    super(`run ${runId} ended as ${status}${error?.message ? `: ${error.message}` : ""}`);
    this.runId = runId;
    this.status = status;
    this.code = error?.code;
  }
}

/** Throw this in a handler to fail its run at once, whatever attempts are left. */
export class PermanentError extends TenureError {
  override name = "PermanentError";
  readonly code: string;

  constructor(code: string, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}

/** Throw this to have the next try, of the step or else of the run, come no sooner. */
export class RetryAfter extends TenureError {
  override name = "RetryAfter";
  readonly delayMs: number;

  constructor(delay: { seconds: number } | { ms: number }, message?: string, options?: { cause?: unknown }) {
    if (typeof delay !== "object") throw new TypeError(`give RetryAfter its unit: { seconds: ${delay} } or { ms: ${delay} }`);
    // A header that is missing or holds a date gives NaN, which leaves the usual backoff.
    const delayMs = Math.max("ms" in delay ? delay.ms : delay.seconds * 1000, 0) || 0;
    super(message ?? `try again in ${delayMs / 1000} seconds`, options);
    this.delayMs = delayMs;
  }
}

/** A try of a step took longer than its timeoutMs. */
export class StepTimeout extends TenureError {
  override name = "StepTimeout";
}

/** A step's stored failure, whose class this process does not know. It has that error's name, message and plain fields. */
export class StepFailed extends TenureError {
  override name = "StepFailed";
  [field: string]: unknown;
}

/**
 * Unwinds a handler whose run waits, was cancelled, or is moving to another worker. A handler
 * that catches it changes nothing: no later step runs, and what it returns is ignored.
 */
export class Interrupted extends Error {
  override name = "Interrupted";
  override message = "the run is waiting, cancelled or moving to another worker: let this error pass";
}
