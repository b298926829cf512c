// A script in place of a model, so that support.ts runs with no key. It answers in this process, and sends nothing.
import { setTimeout as delay } from "node:timers/promises";

interface Message {
  role: string;
  content: string | null;
}

const WORD_MS = 60;

/** Takes the place of fetch, and streams a chat completion. */
export async function standIn(_url: unknown, request?: RequestInit): Promise<Response> {
  const { messages } = JSON.parse(String(request?.body)) as { messages: Message[] };
  const body = new ReadableStream<string>({
    async start(controller) {
      for await (const chunk of complete(messages)) controller.enqueue(`data: ${JSON.stringify(chunk)}\n\n`);
      controller.close();
    },
  });
  return new Response(body.pipeThrough(new TextEncoderStream()), { headers: { "content-type": "text/event-stream" } });
}

async function* complete(messages: Message[]) {
  const { calls = [], text = "" } = reply(messages);
  const words = text.match(/\S+\s*/g) ?? [];
  for (const content of words) {
    await delay(WORD_MS);
    yield { choices: [{ delta: { content } }] };
  }
  const tool_calls = calls.map(([name, order_id], index) => ({
    index,
    id: `call_${index}`,
    function: { name, arguments: JSON.stringify({ order_id }) },
  }));
  // A word counts as a token.
  const usage = { prompt_tokens: JSON.stringify(messages).split(" ").length, completion_tokens: words.length + calls.length };
  yield { choices: [{ delta: { tool_calls }, finish_reason: calls.length > 0 ? "tool_calls" : "stop" }], usage };
}

function reply(messages: Message[]): { calls?: [tool: string, orderId: string][]; text?: string } {
  const turn = messages.slice(messages.map(({ role }) => role).lastIndexOf("user"));
  const said = turn[0]?.content ?? "";
  const ids = [...new Set(said.match(/\b[A-Z]-\d+\b/g))];
  const results = turn.filter(({ role }) => role === "tool");
  if (ids.length === 0) return { text: "Which order is this about? I know A-1 and A-2. " };
  if (results.length === 0) return { calls: ids.map((id) => [/refund/i.test(said) ? "refund" : "look_up_order", id]) };
  return { text: results.map(({ content }, i) => sentence(ids[i], content ?? "")).join("") };
}

function sentence(id: string | undefined, result: string): string {
  if (!result.startsWith("{")) return `I am sorry about ${id}: ${result.replace("Error: ", "")}. `;
  const { item, status } = JSON.parse(result) as { item: string; status: string };
  return `Order ${id}, ${item}, is ${status}. `;
}
