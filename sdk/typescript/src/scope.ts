import { type AsyncStorage, node } from "./platform.js";
import type { Try } from "./steps.js";

/** Whose code is running: a handler's, or that of one try of its steps. */
export interface Scope {
  readonly within: Try | undefined;
  /** What goes before each key that the code gives to a context. */
  readonly keyPrefix?: string;
  /** The code threw where nothing can catch it, as in a timer's callback. */
  uncaught(error: unknown): void;
  /** The code left a rejected promise without a handler. It may yet await it. */
  unhandled(reason: unknown): void;
}

/** For a runtime without AsyncLocalStorage. It follows a function only up to its first await. */
class SyncStorage<T> implements AsyncStorage<T> {
  #store: T | undefined;

  getStore(): T | undefined {
    return this.#store;
  }

  run<Result>(store: T, callback: () => Result): Result {
    const outer = this.#store;
    this.#store = store;
    try {
      return callback();
    } finally {
      this.#store = outer;
    }
  }
}

// Made when the first handler runs, so that a program which only uses the client pays nothing.
let storage: AsyncStorage<Scope> | undefined;

export function currentScope(): Scope | undefined {
  return storage?.getStore();
}

/** Calls the function, and attributes all that it starts to the scope. */
export function runInScope<Result>(scope: Scope, callback: () => Result): Result {
  if (!storage) {
    const Storage = node?.getBuiltinModule?.("node:async_hooks")?.AsyncLocalStorage ?? SyncStorage;
    storage = new Storage<Scope>();
    guardProcess();
  }
  return storage.run(scope, callback);
}

/** Calls the function with its keys put under another, so that code which runs many times in a run can name them freely. */
export function runUnderKey<Result>(key: string, callback: () => Result): Result {
  const scope = currentScope();
  return scope ? runInScope({ ...scope, keyPrefix: `${key}/` }, callback) : callback();
}

/** The journal's key for one that the running code gives. */
export function fullKey(key: string): string {
  const prefix = currentScope()?.keyPrefix;
  return prefix ? prefix + key : key;
}

/**
 * Keeps a handler's code from ending the process, and with it the worker's other runs.
 *
 * A listener would change what Node does about errors in the rest of the program, and could not
 * keep the program's own listeners from exiting. So emit is wrapped, and passes on all that is
 * not a handler's. It stays wrapped, because an abandoned step can outlive its worker.
 */
function guardProcess(): void {
  if (!node?.emit || !node.exit) return;
  const { emit, exit } = node;
  const contained = new WeakSet<object>();
  node.emit = function (event, ...args) {
    const scope = currentScope();
    if (scope && event === "uncaughtException") {
      scope.uncaught(args[0]);
    } else if (scope && event === "unhandledRejection") {
      contained.add(args[1] as object);
      scope.unhandled(args[0]);
    } else if (event !== "rejectionHandled" || !contained.has(args[0] as object)) {
      return emit.call(this, event, ...args);
    }
    return true;
  };
  node.exit = function (...args) {
    if (currentScope())
      throw new Error(`the handler called process.exit(${args.join()}), which would stop the worker's other runs`);
    return exit.apply(this, args);
  };
}
