// A client on the official SDK. cmd/toolgate/e2e/protocol/matrix_test.go describes what it reads and prints.
// Usage: PLAN=… node matrix-client.js v1|v2 legacy|modern
const [sdk, era] = process.argv.slice(2);
const info = { name: "toolgate-peer", version: "1" };
const capabilities = { elicitation: {}, sampling: {}, roots: {} };
const elicited = () => ({ action: "accept", content: { name: "elicited-name", username: "elicited-name" } });
const sampled = () => ({ role: "assistant", model: "none", content: { type: "text", text: "sampled-text" } });
const roots = () => ({ roots: [{ uri: "file:///listed-root" }] });

async function v1() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport: Transport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(info, { capabilities });
  client.setRequestHandler(types.ElicitRequestSchema, elicited);
  client.setRequestHandler(types.CreateMessageRequestSchema, sampled);
  client.setRequestHandler(types.ListRootsRequestSchema, roots);
  return { client, Transport, call: (params, options) => client.callTool(params, undefined, options) };
}

async function v2() {
  const { Client, StreamableHTTPClientTransport: Transport } = await import("@modelcontextprotocol/client");
  const client = new Client(info, { capabilities, versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" } });
  client.setRequestHandler("elicitation/create", elicited);
  client.setRequestHandler("sampling/createMessage", sampled);
  client.setRequestHandler("roots/list", roots);
  return { client, Transport, call: (params, options) => client.callTool(params, options) };
}

async function outcome(call, { name, arguments: args, progress }) {
  const steps = [];
  const options = progress ? { onprogress: (step) => steps.push(step.progress) } : {};
  try {
    const result = await call({ name, arguments: args }, options);
    return { result, progress: steps };
  } catch (error) {
    return { error: String(error) };
  }
}

async function visit({ url, token, calls }) {
  const { client, Transport, call } = await { v1, v2 }[sdk]();
  const transport = new Transport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } });
  await client.connect(transport);
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const seen = { revision: transport.protocolVersion, tools, outcomes: [] };
  for (const planned of calls) seen.outcomes.push(await outcome(call, planned));
  await transport.terminateSession();
  await client.close();
  return seen;
}

const visits = JSON.parse(process.env.PLAN).map((target) => visit(target).catch((error) => ({ error: String(error) })));
console.log(JSON.stringify(await Promise.all(visits)));
