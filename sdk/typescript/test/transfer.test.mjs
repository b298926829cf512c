import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import { faulty, newClient } from "./kit.mjs";

const client = await newClient();
const content = "abc".repeat(1 << 18);
const textOf = async (key, options) => (await client.getObject("files", { key }, options)).text();

test("a Blob is sent again, under its own type", async () => {
  const [lossy, tries] = faulty("drop");
  const stored = await client.putObject("files", new Blob([content], { type: "text/csv" }), { key: "blob" }, lossy);
  assert.deepEqual([(await tries()).length, stored.content_type], [2, "text/csv"]);
  assert.equal(await textOf("blob"), content);
});

test("a stream is not sent again", async () => {
  const [lossy, tries] = faulty("drop");
  await assert.rejects(client.putObject("files", Readable.from(["one", "", "two"]), { key: "once" }, lossy), {
    name: "TransportError",
  });
  assert.equal((await tries()).length, 1);
  assert.equal(await textOf("once"), "onetwo");
});

test("a broken download fails", async () => {
  await client.putObject("files", content, { key: "broken" });
  await assert.rejects(textOf("broken", faulty("cut", { maxRetries: 0 })[0]), { name: "TransportError" });
});

test("unchanged and empty objects have no content", async () => {
  const { etag } = await client.putObject("files", "", { key: "empty" });
  assert.equal(await textOf("empty"), "");
  assert.equal((await client.getObject("files", { key: "empty", if_none_match: etag })).status, 304);
});

test("an upload that is refused early gets its refusal", async () => {
  await assert.rejects(client.putObject("No Such Name", Readable.from(Array(64).fill(content)), { key: "k" }), { status: 400 });
});

test("a File's name stays text", async () => {
  const name = `a"; name="b\r\n(é').txt`;
  await client.registerHandler("manual");
  await client.startRun({ handler: "manual" });
  const { lease_token } = await client.acquireLease({ handler: "manual", wait_seconds: 60 });
  assert.equal((await client.saveArtifact(new File(["x"], name), { lease_token })).name, name);
});
