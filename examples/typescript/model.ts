// The model of support.ts: any endpoint with OpenAI's Chat Completions, or else a scripted stand-in.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { ModelMessage } from "ai";
import { standIn } from "./stand-in.ts";

const { OPENAI_BASE_URL, OPENAI_API_KEY = "", OPENAI_MODEL } = process.env;
const scripted = !OPENAI_BASE_URL && !OPENAI_API_KEY;
if (scripted)
  console.log("The model is a scripted stand-in. For a real one, set OPENAI_BASE_URL or OPENAI_API_KEY, and OPENAI_MODEL.");
else if (!OPENAI_MODEL) throw new Error("set OPENAI_MODEL to the name of a model");

const provider = createOpenAICompatible({
  name: "openai",
  apiKey: OPENAI_API_KEY,
  includeUsage: true,
  ...(scripted ? { baseURL: "http://localhost", fetch: standIn } : { baseURL: OPENAI_BASE_URL || "https://api.openai.com/v1" }),
});

export const model = provider(OPENAI_MODEL || "stand-in");

export function textOf(message: ModelMessage | undefined): string {
  const content = message?.content ?? "";
  return typeof content === "string" ? content : content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
