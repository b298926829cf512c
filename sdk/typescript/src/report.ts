import { PermanentError, RetryAfter } from "./errors.js";
import { stringify } from "./json.js";
import type { RunError } from "./models.js";

const MOST_CAUSES = 16;
// Bounds the search of an error whose getters make a new cause each time.
const MOST_LINKS = 100_000;
export const LONGEST_PAUSE_MS = 365 * 86_400_000;

/** Reads what a handler threw. Anything can be thrown, even an object whose getters throw. */
export function guarded<T>(read: () => T, otherwise: T): T {
  try {
    return read();
  } catch {
    return otherwise;
  }
}

export function isError(thrown: unknown): thrown is Error {
  return guarded(() => thrown instanceof Error || Object.prototype.toString.call(thrown) === "[object Error]", false);
}

/** The errors in an AggregateError, or in the SuppressedError of a `using` block. */
export function membersOf(thrown: unknown): unknown[] {
  if (!isError(thrown)) return [];
  return guarded(() => {
    const group = thrown as Error & { errors?: unknown; error?: unknown; suppressed?: unknown };
    if (group.name === "SuppressedError") return [group.error, group.suppressed];
    return (group instanceof AggregateError || group.name === "AggregateError") && Array.isArray(group.errors)
      ? group.errors
      : [];
  }, []);
}

function causesOf(thrown: unknown): unknown[] {
  const cause = guarded(() => (isError(thrown) ? thrown.cause : undefined), undefined);
  return cause === undefined ? membersOf(thrown) : [...membersOf(thrown), cause];
}

/** The error and all that is behind it, outermost first. It does not look behind those that `stop` picks. */
export function chainOf(thrown: unknown, stop?: (link: unknown) => boolean, behind = causesOf): unknown[] {
  const links = new Set([thrown]);
  for (const link of links) {
    if (links.size > MOST_LINKS) break;
    if (!stop?.(link)) for (const next of behind(link)) links.add(next);
  }
  return [...links];
}

/** The PermanentError that was thrown, alone or in a group. One that is only a cause was overruled by its wrapper. */
export function permanentIn(thrown: unknown): PermanentError | undefined {
  return guarded(() => chainOf(thrown, undefined, membersOf).find((link) => link instanceof PermanentError), undefined);
}

/** The longest delay that a RetryAfter in the error asks for, or 0. */
export function retryDelayMs(thrown: unknown): number {
  const delayOf = (link: unknown) => guarded(() => (link instanceof RetryAfter && link.delayMs) || 0, 0);
  const longest = chainOf(thrown).reduce((most: number, link) => Math.max(most, delayOf(link)), 0);
  return Math.min(longest, LONGEST_PAUSE_MS);
}

/** What the server is told of a failed try or attempt. */
export function reportOf(thrown: unknown, step?: string): RunError {
  const permanent = permanentIn(thrown);
  const stack = guarded(() => (isError(thrown) ? thrown.stack : undefined), undefined);
  const causes = chainOf(thrown).slice(1, 1 + MOST_CAUSES);
  return {
    code: cleanText(permanent ? permanent.code : "handler_error", 128),
    message: cleanText(permanent ? permanent.message : describe(thrown), 8192),
    type: typeOf(thrown),
    step,
    stack: stack ? cleanText(stack, 16_384) : undefined,
    causes: causes.map((cause) => ({
      type: typeOf(cause),
      message: cleanText(isError(cause) ? guarded(() => cause.message, "") : describe(cause), 2048),
    })),
  };
}

function typeOf(thrown: unknown): string {
  if (!isError(thrown)) return typeof thrown;
  const className = guarded(() => thrown.constructor.name, "");
  // These two stand for errors of many kinds, which only the name tells apart.
  const generic = ["", "Error", "StepFailed"].includes(className);
  return cleanText(generic ? guarded(() => thrown.name, "Error") : className, 256);
}

export function describe(thrown: unknown): string {
  const fallback = `the handler threw a value of type ${typeof thrown}`;
  if (thrown === undefined) return fallback;
  return guarded(() => (isError(thrown) || typeof thrown === "string" ? String(thrown) : stringify(thrown)), fallback);
}

/** The server takes only valid UTF-8 without NUL. */
export function cleanText(text: unknown, longest: number): string {
  return guarded(() => String(text), "")
    .slice(0, longest)
    .replace(/\0|\p{Surrogate}/gu, "\ufffd");
}
