// Moves a file as an object, up and down, as an ingested artifact, and as a run's artifact.
import { createHash } from "node:crypto";
import { createReadStream, openAsBlob, readFileSync } from "node:fs";
import { Client, Worker } from "tenure";

const path = process.argv[2];
const client = new Client();
console.log((await client.putObject("files", createReadStream(path), { key: "large" })).sha256);

const digest = createHash("sha256");
for await (const chunk of (await client.getObject("files", { key: "large" })).body) digest.update(chunk);

const run = await client.ingestRecordArtifact("files", await openAsBlob(path), { id: "ingested" }, { filename: "large.bin" });
console.log((await client.waitForResult(run.id)).sha256);

const saved = new AbortController();
await new Worker()
  .handler("save", {}, async (ctx) => {
    console.log((await ctx.saveArtifact("large", createReadStream(path))).sha256);
    saved.abort();
  })
  .run({ signal: saved.signal });
console.log(digest.digest("hex"), readFileSync("/proc/self/status", "utf8"));
