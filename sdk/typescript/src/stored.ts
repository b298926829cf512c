import { stringify } from "./json.js";

type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json };
type Binary = ArrayBufferLike | ArrayBufferView | Blob;
type Dropped = symbol | ((...args: never[]) => unknown);

/** What JSON gives back of a T: a Date is a string, undefined is null, and an object has no methods. */
export type Stored<T> = unknown extends T ? T : T extends undefined ? null : StoredField<T>;

/** A field that is undefined is left out, and so reads as undefined again. */
type StoredField<T> = unknown extends T
  ? T
  : // biome-ignore lint/suspicious/noConfusingVoidType: a step that returns nothing keeps that type.
    T extends Json | void
    ? T
    : T extends bigint
      ? number | bigint
      : T extends Binary | Dropped | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
        ? never
        : T extends { toJSON(): infer Made }
          ? StoredField<Made>
          : T extends readonly unknown[]
            ? { [Index in keyof T]: Stored<T[Index]> }
            : { [Key in keyof T as Kept<Key, T[Key]>]: StoredField<T[Key]> };

type Kept<Key, Value> = Key extends symbol ? never : unknown extends Value ? Key : [Value] extends [Dropped] ? never : Key;

/**
 * No further arguments if JSON is known to change a T, and otherwise an impossible one.
 *
 * It selects the overload of `step` that gives Stored<T>. Where T is a type parameter this stays
 * unresolved, so generic code gets the overload that gives T, and compiles without a cast. Unknown
 * must pass, because it is what T is until the compiler has typed the function's parameter.
 */
export type IfChanged<T> = unknown extends T ? [] : [T] extends [Stored<T>] ? ([Stored<T>] extends [T] ? [never] : []) : [];

/** A value as JSON text, with a description of the first part of it that JSON has emptied. */
export interface Encoded {
  text: string;
  emptied: string | undefined;
}

/** Throws TypeError for what JSON cannot hold. */
export function encode(value: unknown, { refuseBinary }: { refuseBinary: boolean }): Encoded {
  let emptied: string | undefined;
  const text = stringify(value, (key, original, item) => {
    if (typeof original !== "object" || original === null) return;
    if (refuseBinary && isBinary(original)) {
      throw new TypeError(`${name(original, key)} is binary data: save it with ctx.saveArtifact, or encode it as text`);
    }
    if (item === original && isEmptied(original)) emptied ??= name(original, key);
  });
  return { text, emptied };
}

function name(value: object, key: string): string {
  return `the ${value.constructor?.name || "object"}${key && ` at "${key}"`}`;
}

// The tag, unlike instanceof, also knows an object from another realm, such as a test runner's.
function tagOf(value: object): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

function isBinary(value: object): boolean {
  return ArrayBuffer.isView(value) || ["ArrayBuffer", "SharedArrayBuffer", "Blob", "File"].includes(tagOf(value));
}

/** Whether all that matters of an object is where JSON does not look. */
function isEmptied(value: object): boolean {
  const prototype: object | null = Object.getPrototypeOf(value);
  if (Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null) return false;
  return tagOf(value) === "Error" || Object.keys(value).length === 0;
}
