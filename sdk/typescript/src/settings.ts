import { node } from "./platform.js";

/** Where a client calls, as whom, and how patiently. */
export interface ClientOptions {
  /** TENURE_URL by default, and then what `tenure dev` wrote to .tenure/env. */
  url?: string | undefined;
  /** A key or a token, or a function that gives the current one. It is found as the URL is. */
  apiKey?: string | (() => string | Promise<string>) | undefined;
  /** For the calls that name none. TENURE_NAMESPACE by default. */
  namespace?: string | undefined;
  /** For one try, beyond a call's wait_seconds. By default a little longer than the server gives the operation. */
  timeoutMs?: number | undefined;
  /** How often a call that is safe to repeat is tried again. 4 by default. */
  maxRetries?: number | undefined;
  /** Sent with every request. */
  headers?: Record<string, string> | undefined;
  /** Read an integer past 2^53, which a number would round, as a bigint. */
  bigIntegers?: boolean | undefined;
  /** In place of the global one. */
  fetch?: typeof fetch | undefined;
}

export type Settings = ClientOptions & { url: string };

const ENV_FILE = ".tenure/env";

/** Takes what is not given from the environment, and then from the file of `tenure dev`. */
export function findSettings(options: ClientOptions): Settings {
  const env = node?.env ?? {};
  const given = options.url || env.TENURE_URL;
  let apiKey = options.apiKey || env.TENURE_API_KEY;
  const saved = given && apiKey ? {} : readEnvFile();
  const url = (given || saved.TENURE_URL || "").trim().replace(/\/+$/, "");
  if (!url) throw new TypeError(`set TENURE_URL and TENURE_API_KEY, or run where "tenure dev" wrote ${ENV_FILE}`);
  if (!/^https?:\/\/[^/@?#]+(\/[^?#]*)?$/.test(url)) {
    throw new TypeError("the server's URL must begin with http:// or https://, and hold no user and no query");
  }
  // The development key is for the development server alone.
  if (url === saved.TENURE_URL) apiKey ||= saved.TENURE_API_KEY;
  return { ...options, url, apiKey, namespace: options.namespace || env.TENURE_NAMESPACE };
}

function readEnvFile(): Record<string, string | undefined> {
  try {
    const text = node?.getBuiltinModule?.("node:fs").readFileSync(ENV_FILE, "utf8") ?? "";
    return Object.fromEntries(Array.from(text.matchAll(/(\w+)='?([^'\r\n]*)/g), (match) => match.slice(1)));
  } catch {
    return {};
  }
}
