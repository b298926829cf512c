import { randomHex } from "./platform.js";

/**
 * What can be uploaded. A stream is sent as it is read and never retried; in Node,
 * `fs.openAsBlob` gives a Blob that is both read as it is sent and retried.
 */
export type Content = Blob | Uint8Array | ArrayBuffer | string | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

/** Carries an error of the caller's stream through fetch, so that it is not taken for the network's. */
export class UnreadableContent extends Error {}

/** A request body. Only a Blob can be sent twice. */
export interface Upload {
  body: Blob | ReadableStream<Uint8Array>;
  contentType: string;
}

const MULTIPART = "multipart/form-data";

export function prepareUpload(
  content: Content,
  mediaType: string,
  manifest: string,
  labels: { filename?: string | undefined; contentType?: string | undefined },
): Upload {
  const ownType = labels.contentType || (content instanceof Blob ? content.type : "");
  if (mediaType !== MULTIPART) return { body: join("", content, ""), contentType: ownType || mediaType };

  // FormData cannot hold a stream.
  const boundary = randomHex(16);
  const filename = labels.filename ?? (content as Partial<File>).name;
  const escaped = encodeURIComponent(filename ?? "").replace(/['()*]/g, (c) => `%${c.charCodeAt(0).toString(16)}`);
  const head = [
    `--${boundary}`,
    'Content-Disposition: form-data; name="manifest"',
    "Content-Type: application/json",
    "",
    manifest,
    `--${boundary}`,
    `Content-Disposition: form-data; name="artifact"${escaped && `; filename*=utf-8''${escaped}`}`,
    `Content-Type: ${ownType.replace(/\s+/g, " ") || "application/octet-stream"}`,
    "\r\n",
  ].join("\r\n");
  return { body: join(head, content, `\r\n--${boundary}--\r\n`), contentType: `${MULTIPART}; boundary=${boundary}` };
}

function join(head: string, content: Content, tail: string): Blob | ReadableStream<Uint8Array> {
  if (typeof content === "string" || content instanceof Blob || content instanceof ArrayBuffer || ArrayBuffer.isView(content)) {
    return new Blob([head, content as BlobPart, tail]);
  }
  const source = content instanceof ReadableStream ? chunksOf(content) : content;
  if (!source?.[Symbol.asyncIterator]) throw new TypeError("an upload is a Blob, bytes, a string or a stream of bytes");
  const chunks = (async function* () {
    const encoder = new TextEncoder();
    if (head) yield encoder.encode(head);
    for await (const chunk of source) if (chunk.length > 0) yield typeof chunk === "string" ? encoder.encode(chunk) : chunk;
    if (tail) yield encoder.encode(tail);
  })();
  return new ReadableStream({
    async pull(controller) {
      const next = await chunks.next().catch((cause: unknown) => {
        throw new UnreadableContent("the content to upload could not be read", { cause });
      });
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    async cancel() {
      await chunks.return();
    },
  });
}

/** Not every browser can iterate over a stream. */
export async function* chunksOf(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array, void> {
  const reader = stream.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    await reader.cancel().catch(() => {});
  }
}
