// Holds its reply to a question until SIGUSR2, by when the call's frontend is gone, and then waits for the run.
import assert from "node:assert/strict";
import { once } from "node:events";
import { sdk } from "../hosts.mjs";

const hour = 3_600_000;
const alive = setTimeout(() => {}, hour);
const killed = once(process, "SIGUSR2");
const asked = Promise.withResolvers();
const host = await sdk({
  answer: async ({ _meta }) => {
    asked.resolve(_meta["tenure/run-id"]);
    await killed;
    return { action: "accept", content: { approved: true } };
  },
});
host.call("refund_v1", { order_id: "A-1", amount: 12.5 }, { timeout: hour }).catch(() => {});
const run_id = await asked.promise;
const replied = once(process, "SIGHUP");
console.log("asked");

await replied;
assert.deepEqual((await host.call("tenure_wait_v1", { run_id })).structuredContent, { status: "refunded" });
await host.close();
clearTimeout(alive);
