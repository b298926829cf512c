import { PermanentError, RetryAfter, TenureError } from "../errors.js";
import { describe, isError } from "../report.js";

/** The fields of the AI SDK's errors, and of those that an endpoint sends in a stream. */
interface ProviderError {
  name?: string;
  message?: unknown;
  statusCode?: unknown;
  code?: unknown;
  isRetryable?: boolean;
  responseHeaders?: Record<string, string>;
  responseBody?: string;
  cause?: ProviderError;
}

/**
 * What a try of a model's step throws for an error of the model's.
 *
 * A provider's own error is not let out. The AI SDK would retry it too, and only on the first pass, since it knows
 * one by a symbol that no stored copy has. It also holds the whole request. So the cause is a plain copy.
 */
export function failureOf(thrown: unknown, callers: AbortSignal | undefined): unknown {
  if (callers?.aborted) return new PermanentError("model_aborted", `the model's call was aborted: ${describe(callers.reason)}`);
  const error: ProviderError = Object(thrown);
  if (thrown instanceof TenureError || (isError(thrown) && !("isRetryable" in error) && !("statusCode" in error))) return thrown;

  const statusCode = [error.statusCode, error.code].map(Number).find((status) => status >= 400 && status < 600);
  const text = typeof error.message === "string" ? error.message : describe(thrown);
  const cause = Object.assign(new Error(text), { name: error.name ?? "Error", statusCode, responseBody: error.responseBody });
  const message = `the model's call failed${statusCode ? ` with status ${statusCode}` : ""}: ${text}`;
  if (statusCode && statusCode < 500 && !(error.isRetryable ?? [408, 409, 429].includes(statusCode))) {
    return new PermanentError("model_refused", message, { cause });
  }
  // The gateway's errors have the response in their cause.
  return new RetryAfter({ ms: delayMs(error.responseHeaders ?? error.cause?.responseHeaders) }, message, { cause });
}

function delayMs(given: Record<string, string> = {}): number {
  const headers = new Map(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value]));
  const after = headers.get("retry-after") ?? "";
  const seconds = Number(after);
  return Number(headers.get("retry-after-ms")) || (Number.isNaN(seconds) ? Date.parse(after) - Date.now() : seconds * 1000);
}
