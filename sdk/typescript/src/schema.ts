import { PermanentError } from "./errors.js";

/** What Tenure uses of Standard Schema and Standard JSON Schema, version 1: https://standardschema.dev */
export interface StandardSchema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
    readonly validate?: (value: unknown) => Validation<Output> | Promise<Validation<Output>>;
    readonly jsonSchema?: Record<Side, (options: ConversionOptions) => Record<string, unknown>>;
  };
}

type Validation<Output> = { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

interface ConversionOptions {
  readonly target: "draft-2020-12";
  readonly libraryOptions?: Record<string, unknown> | undefined;
}

type Side = "input" | "output";

/** What a Standard Schema gives. A JSON Schema has no type, and gives Otherwise. */
export type OutputOf<Schema, Otherwise = unknown> = Schema extends StandardSchema<unknown, infer Output> ? Output : Otherwise;

const ISSUES_SHOWN = 10;

function standardOf(schema: object | undefined): StandardSchema["~standard"] | undefined {
  // zod's toJSONSchema gives a JSON Schema with a hidden "~standard". It must be registered as it is.
  const hidden = schema && Object.getOwnPropertyDescriptor(schema, "~standard")?.enumerable === false;
  if (hidden && Object.getPrototypeOf(schema) === Object.prototype) return undefined;
  return (schema as Partial<StandardSchema> | undefined)?.["~standard"];
}

/** The JSON Schema for the server, or undefined if the schema's library cannot make one. */
export function jsonSchemaOf(schema: object | undefined, side: Side): object | undefined {
  const standard = standardOf(schema);
  if (!standard) return schema;
  // By default zod refuses a whole schema for one date or transform. The worker checks those parts.
  const libraryOptions = standard.vendor === "zod" ? { unrepresentable: "any" } : undefined;
  return standard.jsonSchema?.[side]({ target: "draft-2020-12", libraryOptions });
}

/** As jsonSchemaOf, for a schema that people or models will be shown. */
export function shownSchemaOf(schema: object, what: string): object | undefined {
  const standard = standardOf(schema);
  if (standard && !standard.jsonSchema) {
    throw new TypeError(
      `${what} needs a JSON Schema, and this ${standard.vendor} schema does not implement Standard JSON Schema: ` +
        "upgrade the library, or convert the schema with it",
    );
  }
  return jsonSchemaOf(schema, "input");
}

/** Gives what a Standard Schema makes of the value. A JSON Schema is the server's to check. */
export async function validate(schema: object | undefined, value: unknown, code: string, what: string): Promise<unknown> {
  const standard = standardOf(schema);
  if (!standard?.validate) return value;
  const result = await standard.validate(value);
  if (!result.issues) return result.value;
  throw new PermanentError(
    code,
    `${what} does not fit its schema: ${result.issues.slice(0, ISSUES_SHOWN).map(explain).join("; ")}`,
  );
}

function explain({ message, path = [] }: Issue): string {
  const place = Array.from(path, (segment) => String(typeof segment === "object" ? segment.key : segment)).join(".");
  return place ? `${place}: ${message}` : message;
}
