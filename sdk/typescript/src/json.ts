import { randomHex } from "./platform.js";

/** Sees each part of a value, as it is and as its toJSON gives it. */
type Inspector = (key: string, original: unknown, item: unknown) => void;

/** JSON.stringify that writes a bigint's digits, and refuses what it would otherwise lose without a word. */
export function stringify(value: unknown, inspect?: Inspector): string {
  let mark: string | undefined;
  const text = JSON.stringify(value ?? null, function (this: Record<string, unknown>, key, item: unknown) {
    inspect?.(key, this[key], item);
    if (typeof item === "bigint") {
      mark ??= randomHex(16);
      return mark + item;
    }
    if ((typeof item === "number" && !Number.isFinite(item)) || item instanceof Map || item instanceof Set) {
      throw new TypeError(`JSON cannot hold ${item}${key && `, at "${key}"`}`);
    }
    return item;
  }) as string | undefined;
  if (text === undefined) throw new TypeError(`JSON cannot hold a ${typeof value}`);
  return mark ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}

/** JSON.parse that can give the integers that a number would round as bigints. */
export function parse(text: string, bigIntegers: boolean): unknown {
  if (!bigIntegers || !/\d{16}/.test(text)) return JSON.parse(text);
  // Node 20 does not show a reviver the source of a number, so each such integer is first made a marked string.
  const mark = randomHex(16);
  let inString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token;
  });
  return JSON.parse(marked, (_, item: unknown) =>
    typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item,
  );
}
