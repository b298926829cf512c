interface NodeProcess {
  env: Record<string, string | undefined>;
  pid: number;
  on(signal: string, listener: () => void): void;
  off(signal: string, listener: () => void): void;
  getBuiltinModule?(name: "node:fs"): { readFileSync(path: string, encoding: "utf8"): string };
  getBuiltinModule?(name: "node:os"): { hostname(): string };
}

/** Node's process, and undefined in a browser. Nothing of Node is imported, so that bundlers need no shims. */
export const node = (globalThis as { process?: NodeProcess }).process;

export function randomHex(bytes: number): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Calls back when the signal aborts, at once if it has. The function returned undoes this. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal) return () => {};
  if (signal.aborted) {
    callback();
    return () => {};
  }
  // One listener serves all, because Node warns of a leak from the eleventh on.
  let callbacks = listening.get(signal);
  if (!callbacks) {
    const all = new Set<() => void>();
    signal.addEventListener("abort", () => {
      for (const each of all) each();
    });
    listening.set(signal, all);
    callbacks = all;
  }
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}

const listening = new WeakMap<AbortSignal, Set<() => void>>();

/** Resolves after that long, or as soon as the signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    let forget = () => {};
    const wake = () => {
      clearTimeout(timer);
      forget();
      resolve();
    };
    const timer = setTimeout(wake, Math.min(ms, LONGEST_TIMER));
    forget = onAbort(signal, wake);
  });
}

/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;
