import { currentScope } from "../scope.js";

/** Numbers an agent's calls. A model's own ids are no use as keys, since some repeat them in every answer. */
export class Keys {
  readonly #key: string;
  /** By scope: a replay skips the calls inside a finished step, so those must not move the numbers outside it. */
  readonly #counts = new WeakMap<object, Map<string, number>>();

  constructor(key: string) {
    this.#key = key;
  }

  next(name: string): string {
    const scope = currentScope();
    const counts = this.#counts.get(scope ?? this) ?? new Map<string, number>();
    const count = (counts.get(name) ?? 0) + 1;
    this.#counts.set(scope ?? this, counts.set(name, count));
    // Inside a tool, the context adds the prefix.
    const outer = scope?.within && !scope.keyPrefix ? `${scope.within.key}/` : "";
    return `${outer}${this.#key}/${name}-${count}`;
  }
}
