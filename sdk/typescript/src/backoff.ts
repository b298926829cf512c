import { APIError, TransportError } from "./errors.js";

/** Whether the same request may succeed later. */
export function passing(error: unknown): boolean {
  return error instanceof TransportError || (error instanceof APIError && error.retryable);
}

/** The milliseconds to wait after that many failures: doubling, with jitter, and no fewer than Retry-After. */
export function backoff(failures: number, error: unknown, firstMs: number, longestMs: number): number {
  const asked = error instanceof APIError ? (error.retryAfter ?? 0) * 1000 : 0;
  return Math.max(asked, (Math.min(firstMs * 2 ** (failures - 1), longestMs) * (1 + Math.random())) / 2);
}
