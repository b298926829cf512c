// The AI SDK and its tools pass values that JSON would change. These are stored as { [TAG]: type, value }.
const TAG = "$type";
// String.fromCharCode takes each byte as an argument.
const SLICE_BYTES = 8192;

const { Buffer } = globalThis as { Buffer?: { isBuffer(value: unknown): boolean; from(bytes: Uint8Array): Uint8Array } };

/** Gives JSON that unpack makes the value of again. What it does not know is left for the step to store or refuse. */
export function pack(value: unknown): unknown {
  const ancestors = new Set<unknown>();
  const visit = (item: unknown): unknown => {
    if (item === undefined) return tagged("undefined", null);
    if (typeof item === "string") return wellFormed(item);
    if (typeof item === "bigint") return tagged("bigint", `${item}`);
    if (typeof item === "number" && !Number.isFinite(item)) return tagged("number", `${item}`);
    if (typeof item !== "object" || item === null || ancestors.has(item)) return item;
    ancestors.add(item);
    const packed = packObject(item, visit);
    ancestors.delete(item);
    return packed;
  };
  return visit(value);
}

/** The server refuses half of a surrogate pair, such as a tool leaves when it cuts a text short. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}

function packObject(item: object, visit: (item: unknown) => unknown): unknown {
  if (Array.isArray(item)) return item.map(visit);
  if (item instanceof Date) return tagged("Date", item.toJSON());
  if (item instanceof URL) return tagged("URL", item.href);
  if (item instanceof Uint8Array) return tagged(Buffer?.isBuffer(item) ? "Buffer" : "Uint8Array", base64Of(item));
  if (item instanceof ArrayBuffer) return tagged("ArrayBuffer", base64Of(new Uint8Array(item)));
  if (item instanceof Map) return tagged("Map", [...item].map(visit));
  if (item instanceof Set) return tagged("Set", [...item].map(visit));
  if ("toJSON" in item && typeof item.toJSON === "function") return visit(item.toJSON());
  const entries = Object.entries(item);
  if (entries.length === 0 || item instanceof Error || ArrayBuffer.isView(item)) return item;
  const fields = entries.flatMap(([name, field]) => (field === undefined ? [] : [[name, visit(field)]]));
  return Object.hasOwn(item, TAG) ? tagged("Object", fields) : Object.fromEntries(fields);
}

export function unpack(packed: unknown): unknown {
  if (typeof packed !== "object" || packed === null) return packed;
  if (Array.isArray(packed)) return packed.map(unpack);
  if (!(TAG in packed)) return Object.fromEntries(Object.entries(packed).map(([name, field]) => [name, unpack(field)]));
  const { [TAG]: type, value } = packed as { [TAG]: keyof typeof MAKERS; value: unknown };
  return MAKERS[type](unpack(value) as never);
}

const MAKERS = {
  undefined: () => undefined,
  bigint: (text: string) => BigInt(text),
  number: (text: string) => Number(text),
  Date: (text: string | null) => new Date(text ?? Number.NaN),
  URL: (text: string) => new URL(text),
  Uint8Array: bytesOf,
  Buffer: (text: string) => Buffer?.from(bytesOf(text)) ?? bytesOf(text),
  ArrayBuffer: (text: string) => bytesOf(text).buffer,
  Map: (entries: [unknown, unknown][]) => new Map(entries),
  Set: (items: unknown[]) => new Set(items),
  Object: (entries: [string, unknown][]) => Object.fromEntries(entries),
};

function tagged(type: keyof typeof MAKERS, value: unknown): object {
  return { [TAG]: type, value };
}

function base64Of(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) binary += String.fromCharCode(...bytes.subarray(at, at + SLICE_BYTES));
  return btoa(binary);
}

function bytesOf(base64: string): Uint8Array {
  return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
}
