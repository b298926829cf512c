// Each real client behind one interface, with its default settings but for what its name says.
import { createMCPClient, ElicitationRequestSchema } from "@ai-sdk/mcp";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const info = { name: "test", version: "1" };
const headers = { Authorization: `Bearer ${process.env.TENURE_API_KEY}` };
const urlOf = (path = "/mcp/tools") => new URL(path, process.env.TENURE_URL);
const capabilitiesOf = (answer) => (answer ? { capabilities: { elicitation: {} } } : {});

/** answer takes an elicitation's params and gives its result. Without it the host cannot elicit. */
export async function sdk({ answer, path, key = process.env.TENURE_API_KEY } = {}) {
  const client = new LegacyClient(info, capabilitiesOf(answer));
  if (answer) client.setRequestHandler(ElicitRequestSchema, ({ params }) => answer(params));
  const transport = new LegacyTransport(urlOf(path), { requestInit: { headers: { Authorization: `Bearer ${key}` } } });
  await client.connect(transport);
  return {
    send: (message) => transport.send(message),
    list: () => client.listTools(),
    call: (name, input, options) => client.callTool({ name, arguments: input }, undefined, options),
    close: () => client.close(),
  };
}

export async function client({ answer, path, negotiate, tasks } = {}) {
  const client = new Client(info, {
    ...capabilitiesOf(answer),
    ...(negotiate && { versionNegotiation: { mode: "auto" } }),
    ...(tasks && { extensions: [tasks] }),
  });
  if (answer) client.setRequestHandler("elicitation/create", ({ params }) => answer(params));
  await client.connect(new StreamableHTTPClientTransport(urlOf(path), { requestInit: { headers } }));
  return {
    list: () => client.listTools(),
    call: (name, input, options) => client.callTool({ name, arguments: input }, options),
    close: () => client.close(),
  };
}

export async function clientWithTasks({ answer, path } = {}) {
  const tasks = new TasksClientExtension();
  const call = async (name, input) => {
    const outcome = await tasks.callTool({ name, arguments: input });
    if (outcome.kind === "result") return outcome.result;
    const onUpdate = async ({ taskId, inputRequests = {} }) => {
      for (const [key, { params }] of Object.entries(inputRequests)) await tasks.update(taskId, { [key]: await answer(params) });
    };
    return { ...(await tasks.waitFor(outcome.task.taskId, { onUpdate })).result, wasTask: true };
  };
  return { ...(await client({ answer, path, negotiate: true, tasks })), call };
}

export async function aiSDK({ answer, ...settings } = {}) {
  const client = await createMCPClient({
    transport: { type: "http", url: urlOf().href, headers },
    ...capabilitiesOf(answer),
    ...settings,
  });
  if (answer) client.onElicitationRequest(ElicitationRequestSchema, ({ params }) => answer(params));
  const tools = await client.tools();
  return {
    list: () => client.listTools(),
    call: (name, input) => tools[name].execute(input, { toolCallId: "call", messages: [] }),
    close: () => client.close(),
  };
}
