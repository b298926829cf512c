// `go test ./sdk -run TestTypeScript` starts the server, and sdk/proxy_test.go describes its test routes.
import { randomUUID } from "node:crypto";
import { Client } from "tenure";

const askProxy = async (method, path) => (await fetch(process.env.TENURE_URL + path, { method })).json();

/** A key with every grant, in a tenant of the test's own. */
export const newKey = async () => (await askProxy("POST", "/test/tenants")).key;

/** A client in a tenant of the test's own. */
export const newClient = async (options) => new Client({ apiKey: await newKey(), ...options });

/** The options of a call that meets those faults, and a function that lists the headers of its tries. */
export function faulty(faults, options) {
  const requestId = randomUUID();
  return [{ headers: { "Test-Faults": faults }, requestId, ...options }, () => askProxy("GET", `/test/tries?id=${requestId}`)];
}

export async function gather(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
