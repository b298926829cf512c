import { gateway, type LanguageModel, wrapLanguageModel } from "ai";
import type { Context } from "../context.js";
import type { Retry } from "../steps.js";
import type { Keys } from "./keys.js";
import { failureOf } from "./model-errors.js";
import { addPart, type Generated, generatedOf, type Model, type ModelCall, type Part } from "./parts.js";
import { checkPrices, type Prices, usageOf } from "./usage.js";
import { pack, unpack, wellFormed } from "./values.js";

export interface ModelOptions {
  /** Of each call of the model. 5 tries by default. */
  retry?: Retry | undefined;
  /** For one try of a call of the model. */
  timeoutMs?: number | undefined;
  /** The run's stream that the model's text goes to, "text" by default. With false it goes to none, and generateText does not stream. */
  stream?: string | false | undefined;
  /** With these, usd is recorded beside the tokens. */
  prices?: Prices | undefined;
}

/**
 * Wraps a model so that each call is a step.
 *
 * The AI SDK is given a call's parts only once they are stored. It could not take back those
 * of a try that failed, and it must meet them in the same order on every pass.
 */
export function durableModel(ctx: Context, keys: Keys, given: LanguageModel, options: ModelOptions): Model {
  const { retry, timeoutMs, stream = "text", prices } = options;
  if (prices) checkPrices(prices);
  const retrying = ctx.withOptions({ retry: { ...retry, attempts: retry?.attempts ?? 5 }, timeoutMs });

  async function step<Result>(params: ModelCall, work: (params: ModelCall) => Promise<Result>): Promise<Result> {
    const stored = await retrying.step(keys.next("model"), async (signal) => {
      const abortSignal = params.abortSignal ? AbortSignal.any([signal, params.abortSignal]) : signal;
      try {
        return pack(await work({ ...params, abortSignal }));
      } catch (error) {
        throw failureOf(error, params.abortSignal);
      }
    });
    return unpack(stored) as Result;
  }

  async function read(model: Model, params: ModelCall): Promise<Part[]> {
    const parts: Part[] = [];
    const writer = stream === false ? undefined : textWriter(ctx, stream);
    const reader = (await model.doStream(params)).stream.getReader();
    // It reads on after an error, because the usage comes last.
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      const part = next.value;
      if (part.type === "text-delta") writer?.write(part.delta);
      if (part.type === "finish") ctx.usage(usageOf(part.usage, prices));
      addPart(parts, part);
    }
    writer?.flush();
    for (const part of parts) if (part.type === "error") throw part.error;
    if (!parts.some(({ type }) => type === "finish")) throw new Error("the model's stream ended before it had finished");
    return parts;
  }

  async function generate(model: Model, params: ModelCall): Promise<Generated> {
    // The request holds the whole conversation, which would be stored again with each call.
    const { request: _, response: { id, timestamp, modelId } = {}, ...result } = await model.doGenerate(params);
    ctx.usage(usageOf(result.usage, prices));
    return { ...result, response: { id, timestamp, modelId } };
  }

  return wrapLanguageModel({
    model: typeof given === "string" ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(given) : given,
    middleware: {
      wrapGenerate: ({ model, params }) =>
        stream === false ? step(params, (p) => generate(model, p)) : step(params, (p) => read(model, p)).then(generatedOf),
      wrapStream: ({ model, params }) => step(params, (p) => read(model, p)).then(streamOf, brokenStream),
    },
  });
}

/** Writes whole characters: a delta may end in half of a surrogate pair, whose other half begins the next. */
function textWriter(ctx: Context, stream: string): { write(delta: string): void; flush(): void } {
  let held = "";
  return {
    write(delta) {
      const text = held + delta;
      held = /[\ud800-\udbff]$/.test(text) ? text.slice(-1) : "";
      if (text.length > held.length) ctx.write(wellFormed(text.slice(0, text.length - held.length)), stream);
    },
    flush() {
      if (held) ctx.write(wellFormed(held), stream);
    },
  };
}

function streamOf(parts: Part[]): { stream: ReadableStream<Part> } {
  const start = (controller: ReadableStreamDefaultController<Part>) => {
    for (const part of parts) controller.enqueue(part);
    controller.close();
  };
  return { stream: new ReadableStream({ start }) };
}

/** If doStream rejected, streamText would log the error and resolve with the text so far. A broken stream makes it reject. */
function brokenStream(error: unknown): { stream: ReadableStream<Part> } {
  return { stream: new ReadableStream({ start: (controller) => controller.error(error) }) };
}
