import { backoff, passing } from "./backoff.js";
import { APIError, RequestTimeout, TransportError } from "./errors.js";
import { stringify } from "./json.js";
import type { Problem } from "./models.js";
import { randomHex, sleep } from "./platform.js";
import type { Settings } from "./settings.js";
import { type Content, prepareUpload } from "./upload.js";

/** What the catalog says of an operation. */
export interface Operation {
  method: string;
  path: string;
  effect: "read" | "idempotent" | "keyed" | "unsafe";
  /** The server's own bound on a call. */
  timeoutSeconds: number;
  query?: string[];
  headers?: string[];
  body?: boolean;
  upload?: string;
}

/** The last argument of every method. */
export interface CallOptions {
  /** Cancels the call, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** For one try. Of a download or a stream it bounds each silence. An upload has none unless it is set here. */
  timeoutMs?: number | undefined;
  maxRetries?: number | undefined;
  headers?: Record<string, string> | undefined;
  /** Sent as X-Request-Id, and made up if omitted. */
  requestId?: string | undefined;
  /** For an operation that takes one. It is made up for this call if omitted. */
  idempotencyKey?: string | undefined;
}

export interface UploadOptions extends CallOptions {
  /** A File's own by default. */
  filename?: string | undefined;
  /** A Blob's own by default. */
  contentType?: string | undefined;
}

export interface PageOptions extends CallOptions {
  /** Stop after this many items. */
  maxItems?: number | undefined;
}

export interface FollowOptions extends CallOptions {
  /** Begin after the event with this id. */
  lastEventId?: string | undefined;
}

export interface Arguments {
  path?: Record<string, string | number>;
  upload?: Content;
  request?: object | undefined;
  options?: (UploadOptions & PageOptions & FollowOptions) | undefined;
}

// Added to the server's own bound, so that its answer comes before the client gives up.
const MARGIN_MS = 15_000;
const LONGEST_PAUSE_MS = 60_000;

/** One call. Its request id and idempotency key are made once, and every try carries them. */
export class Call {
  readonly id: string;
  readonly url: string;
  readonly body: string | Blob | ReadableStream<Uint8Array> | null = null;
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
  readonly #settings: Settings;
  readonly #headers = new Headers();
  readonly #maxRetries: number;
  #failures = 0;

  constructor(
    settings: Settings,
    readonly operation: Operation,
    { path = {}, upload, request, options = {} }: Arguments,
  ) {
    this.#settings = settings;
    this.signal = options.signal;
    const fields: Record<string, unknown> = { ...request };
    const take = (name: string) => {
      const value = fields[name];
      delete fields[name];
      return value;
    };

    const timeoutMs = options.timeoutMs ?? (operation.upload ? Number.POSITIVE_INFINITY : settings.timeoutMs);
    this.timeoutMs =
      timeoutMs === undefined
        ? operation.timeoutSeconds * 1000 + MARGIN_MS
        : timeoutMs + (Number(fields.wait_seconds) || 0) * 1000;

    this.setHeader("x-request-id", `req_${randomHex(12)}`);
    if (operation.effect === "keyed") this.setHeader("idempotency-key", randomHex(16));
    for (const [name, value] of Object.entries({ ...settings.headers, ...options.headers })) this.setHeader(name, value);
    this.setHeader("x-request-id", options.requestId);
    this.setHeader("idempotency-key", options.idempotencyKey);
    for (const name of operation.headers ?? []) this.setHeader(name.replaceAll("_", "-"), take(name));
    this.id = this.#headers.get("x-request-id") ?? "";

    if (operation.query?.includes("namespace")) fields.namespace ??= settings.namespace || undefined;
    const query = new URLSearchParams();
    // A field that the operation lacks is sent too, and the server says so.
    for (const name of operation.body ? (operation.query ?? []) : Object.keys(fields)) {
      for (const value of [take(name) ?? []].flat()) query.append(name, value instanceof Date ? value.toISOString() : `${value}`);
    }
    const route = operation.path.replace(/\{(\w+)\}/g, (_, name: string) => segment(name, path[name]));
    this.url = `${settings.url}${route}${`${query}` && `?${query}`}`;

    if (operation.upload) {
      const { body, contentType } = prepareUpload(upload as Content, operation.upload, stringify(fields), options);
      this.body = body;
      this.setHeader("content-type", contentType);
    } else if (operation.body) {
      this.body = stringify(fields);
      this.setHeader("content-type", "application/json");
    }
    const safe = operation.effect !== "unsafe" && !(this.body instanceof ReadableStream);
    this.#maxRetries = safe ? (options.maxRetries ?? settings.maxRetries ?? 4) : 0;
  }

  setHeader(name: string, value: unknown): void {
    if (value !== undefined && value !== null) this.#headers.set(name, headerValue(name, `${value}`));
  }

  /** The headers of one try, with the credential as it stands now. */
  async wireHeaders(): Promise<Headers> {
    const { apiKey } = this.#settings;
    const headers = new Headers(this.#headers);
    if (apiKey && !headers.has("authorization")) {
      const key = typeof apiKey === "string" ? apiKey : await apiKey();
      headers.set("authorization", headerValue("authorization", `Bearer ${key.trim()}`));
    }
    return headers;
  }

  /** Whether a response is the operation's own, and not a refusal. */
  answered({ ok, status, headers }: Response): boolean {
    const unready = this.operation.path === "/ready" && status === 503 && headers.get("content-type") === "application/json";
    return ok || status === 304 || unready;
  }

  /** The server's problem, or one made up for the answer of a proxy or of another program. */
  refusal({ status, headers }: Response, body: string): APIError {
    const problem: Problem = {
      title: "Unexpected response",
      status,
      code: "unexpected_response",
      detail: `${this.#settings.url} answered with status ${status}, and not as Tenure does`,
      request_id: this.id,
      retryable: [429, 502, 503, 504].includes(status),
      errors: [],
    };
    try {
      if (headers.get("content-type")?.startsWith("application/problem+json")) Object.assign(problem, JSON.parse(body));
    } catch {
      // The made-up problem stands.
    }
    const seconds = headers.get("retry-after") ?? "";
    return new APIError(problem, /^\d+$/.test(seconds) ? Number(seconds) : undefined);
  }

  broken(cause: unknown): TransportError {
    // Node's fetch says "fetch failed", and keeps what failed in the cause.
    const root = cause instanceof Error && cause.cause instanceof Error && cause.cause.message ? cause.cause : cause;
    return new TransportError(`${this.#where()} failed: ${root instanceof Error ? root.message : root}`, this.id, { cause });
  }

  timedOut(): RequestTimeout {
    return new RequestTimeout(`${this.#where()} timed out`, this.id);
  }

  #where(): string {
    return `${this.operation.method} ${this.#settings.url}${this.operation.path}`;
  }

  /** Waits for the next try, or throws the error if there must be none. */
  async pause(error: unknown): Promise<void> {
    const ms = backoff(++this.#failures, error, 500, 8000);
    if (!passing(error) || this.#failures > this.#maxRetries || ms > LONGEST_PAUSE_MS) throw error;
    await sleep(ms, this.signal);
  }

  /** A stream that delivers may break again as often as a new one. */
  progressed(): void {
    this.#failures = 0;
  }
}

function segment(name: string, value: string | number | undefined): string {
  // These would name another route.
  if (["", ".", ".."].includes(`${value ?? ""}`)) throw new TypeError(`${name} cannot be ${JSON.stringify(value)}`);
  return encodeURIComponent(`${value}`);
}

/** Fetch takes a header as one character for each byte. */
function headerValue(name: string, value: string): string {
  // Fetch would refuse it too, but its error quotes the value.
  if (/\p{Cc}/u.test(value)) throw new TypeError(`the header ${name} holds a line break or another control character`);
  return Array.from(new TextEncoder().encode(value), (byte) => String.fromCharCode(byte)).join("");
}
