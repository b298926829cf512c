interface NodeProcess {
  env: Record<string, string | undefined>;
  pid: number;
  on(signal: string, listener: () => void): void;
  off(signal: string, listener: () => void): void;
  getBuiltinModule?(name: "node:fs"): { readFileSync(path: string, encoding: "utf8"): string };
  getBuiltinModule?(name: "node:os"): { hostname(): string };
  getBuiltinModule?(name: "node:async_hooks"): { AsyncLocalStorage?: new <T>() => AsyncStorage<T> };
  emit?(event: string, ...args: unknown[]): boolean;
  exit?(code?: unknown): never;
}

/** Node's AsyncLocalStorage. */
export interface AsyncStorage<T> {
  getStore(): T | undefined;
  run<Result>(store: T, callback: () => Result): Result;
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

const { setImmediate } = globalThis as { setImmediate?: (callback: () => void) => void };

/** Resolves in a later turn of the event loop, by when every promise chain that can run has run. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => {
    if (setImmediate) return setImmediate(resolve);
    // Browsers slow a chain of timers to 4 ms each, which would add up in a long replay.
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}

/** Lets one loop sleep until there is something for it to do. */
export class Wakeup {
  #wake: (() => void) | undefined;

  /** Resolves at the next notify, or after that long. */
  wait(ms = Number.POSITIVE_INFINITY): Promise<void> {
    return new Promise((resolve) => {
      const timer = ms < LONGEST_TIMER ? setTimeout(resolve, Math.ceil(ms)) : undefined;
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  notify(): void {
    this.#wake?.();
    this.#wake = undefined;
  }
}
