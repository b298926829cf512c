import { parse } from "./json.js";
import { LONGEST_TIMER, onAbort } from "./platform.js";
import { type Arguments, Call, type Operation } from "./request.js";
import type { Settings } from "./settings.js";
import { chunksOf, UnreadableContent } from "./upload.js";

/** One try of a call, which the caller's signal and the timeout can abort until it is closed. */
class Exchange {
  readonly #call: Call;
  readonly #abort = new AbortController();
  readonly close: () => void;

  constructor(call: Call) {
    this.#call = call;
    this.close = onAbort(call.signal, () => this.#abort.abort(call.signal?.reason));
  }

  async send(send: typeof fetch): Promise<Response> {
    const call = this.#call;
    const init: RequestInit & { duplex: "half" } = {
      method: call.operation.method,
      headers: await call.wireHeaders(),
      body: call.body,
      signal: this.#abort.signal,
      duplex: "half",
      // Unless it may give up at a redirect, fetch keeps a copy of all that it uploads.
      redirect: call.operation.upload ? "error" : "manual",
      window: null,
    };
    const response = await this.network(() => send(call.url, init));
    if (!call.answered(response)) throw call.refusal(response, await this.network(() => response.text()));
    return response;
  }

  /** Bounds one wait on the network, and says what its failure means. */
  async network<T>(wait: () => Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.#abort.abort(this.#call.timedOut()), Math.min(this.#call.timeoutMs, LONGEST_TIMER));
    try {
      return await wait();
    } catch (error) {
      if (error instanceof Error && error.cause instanceof UnreadableContent) throw error.cause.cause;
      throw this.#abort.signal.aborted ? this.#abort.signal.reason : this.#call.broken(error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** The same response, with a body that fails as a call does and that closes the exchange at its end. */
  streaming(response: Response): Response {
    const reader = response.body?.getReader();
    if (!reader || response.status === 304) {
      this.close();
      return new Response(null, response);
    }
    const body = new ReadableStream<Uint8Array>({
      pull: async (controller) => {
        const next = await this.network(() => reader.read()).catch((error: unknown) => {
          this.close();
          throw error;
        });
        if (!next.done) return controller.enqueue(next.value);
        this.close();
        controller.close();
      },
      cancel: (reason) => {
        this.close();
        return reader.cancel(reason);
      },
    });
    return new Response(body, response);
  }
}

export class Transport {
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  async call<T>(operation: Operation, args: Arguments): Promise<T> {
    const call = new Call(this.#settings, operation, args);
    call.setHeader("accept", "application/json");
    return this.#retry(call, async (exchange, response) => {
      const text = await exchange.network(() => response.text());
      exchange.close();
      try {
        return this.#parse(response.status === 204 ? "null" : text);
      } catch {
        throw call.refusal(response, "");
      }
    });
  }

  async download(operation: Operation, args: Arguments): Promise<Response> {
    return this.#open(new Call(this.#settings, operation, args));
  }

  async *items<T>(operation: Operation, args: Arguments): AsyncGenerator<T, void> {
    let { request } = args;
    for (let left = args.options?.maxItems ?? Number.POSITIVE_INFINITY; left > 0; ) {
      const page = await this.call<{ items: T[]; next_cursor: string | null }>(operation, { ...args, request });
      yield* page.items.slice(0, left);
      if (!page.next_cursor) return;
      left -= page.items.length;
      request = { ...request, cursor: page.next_cursor };
    }
  }

  async collect<T>(operation: Operation, args: Arguments): Promise<T[]> {
    const all: T[] = [];
    for await (const item of this.items<T>(operation, args)) all.push(item);
    return all;
  }

  async *follow<T>(operation: Operation, args: Arguments): AsyncGenerator<T, void> {
    const call = new Call(this.#settings, operation, args);
    call.setHeader("accept", "text/event-stream");
    call.setHeader("last-event-id", args.options?.lastEventId);
    for (;;) {
      const { body } = await this.#open(call);
      try {
        for await (const { id, event, data } of body ? eventsOf(body) : []) {
          if (event === "end") return;
          call.progressed();
          call.setHeader("last-event-id", id);
          if (data === undefined) continue;
          // An event with a name has it, and its id, outside its data.
          yield event === undefined ? this.#parse(data) : ({ ...this.#parse<object>(data), event, id } as T);
        }
        throw call.broken("the stream closed before its end");
      } catch (error) {
        await call.pause(error);
      }
    }
  }

  #parse<T>(text: string): T {
    return parse(text, this.#settings.bigIntegers ?? false) as T;
  }

  #open(call: Call): Promise<Response> {
    return this.#retry(call, async (exchange, response) => exchange.streaming(response));
  }

  async #retry<T>(call: Call, read: (exchange: Exchange, response: Response) => Promise<T>): Promise<T> {
    for (;;) {
      call.signal?.throwIfAborted();
      const exchange = new Exchange(call);
      try {
        return await read(exchange, await exchange.send(this.#settings.fetch ?? fetch));
      } catch (error) {
        exchange.close();
        await call.pause(error);
      }
    }
  }
}

/** Yields the fields of each server-sent event. */
async function* eventsOf(body: ReadableStream<Uint8Array>): AsyncGenerator<Record<string, string | undefined>, void> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunksOf(body)) {
    const events = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) yield Object.fromEntries(event.split("\n").map((line) => line.split(/: (.*)/s, 2)));
  }
}
