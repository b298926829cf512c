import type { wrapLanguageModel } from "ai";

// These types are @ai-sdk/provider's, which a user need not have installed where this package can find it.
export type Model = ReturnType<typeof wrapLanguageModel>;
export type ModelCall = Parameters<Model["doStream"]>[0];
export type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Part = Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Each> ? Each : never;

type Block = Extract<Generated["content"][number], { type: "text" | "reasoning" }>;

/** Adds a part to those that are to be stored. Deltas are joined, since each takes many times the bytes of its text. */
export function addPart(parts: Part[], part: Part): void {
  if (part.type === "raw" || part.type === "ping") return;
  const last = parts.at(-1);
  if ("delta" in part && last && "delta" in last && last.type === part.type && last.id === part.id) {
    const providerMetadata = part.providerMetadata ?? last.providerMetadata;
    parts[parts.length - 1] = { ...part, delta: last.delta + part.delta, providerMetadata };
  } else {
    parts.push(part);
  }
}

/** What doGenerate would have given for a stream, which must have a part of type finish. */
export function generatedOf(parts: Part[]): Generated {
  const result: Partial<Generated> & Pick<Generated, "content" | "warnings"> = { content: [], warnings: [] };
  const blocks = new Map<string, Block>();
  for (const part of parts) {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        const id = `${type} ${part.id}`;
        const known = part.type.endsWith("start") ? undefined : blocks.get(id);
        const block: Block = known ?? { type, text: "" };
        if (!known) result.content.push(block);
        blocks.set(id, block);
        if ("delta" in part) block.text += part.delta;
        if (part.providerMetadata) block.providerMetadata = part.providerMetadata;
        if ("citations" in part && block.type === "text") block.citations = part.citations;
        break;
      }
      case "stream-start":
        result.warnings = part.warnings;
        break;
      case "response-metadata": {
        const { type: _, ...metadata } = part;
        result.response = { ...result.response, ...metadata };
        break;
      }
      case "finish": {
        const { type: _, ...finish } = part;
        Object.assign(result, finish);
        break;
      }
      case "tool-input-start":
      case "tool-input-delta":
      case "tool-input-end":
      case "raw":
      case "ping":
      case "error":
        break;
      default:
        if (!(part.type === "tool-result" && part.preliminary)) result.content.push(part);
    }
  }
  return result as Generated;
}
