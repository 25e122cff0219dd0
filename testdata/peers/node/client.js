// Lists tools and makes calls with the official SDK, then prints what it saw as JSON.
// Usage: TOOLGATE_TOKEN=… node client.js URL '{"name": …, "arguments": …}'…
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, ...calls] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${process.env.TOOLGATE_TOKEN.trim()}` };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
const client = new Client({ name: "toolgate-peer", version: "1" });
await client.connect(transport);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const call of calls) {
  const result = await client.callTool(JSON.parse(call));
  results.push({
    code: result.isError ? (result._meta?.["toolgate/decision"]?.code ?? "tool_error") : "",
    text: result.content.map((content) => content.text).join(""),
  });
}
await transport.terminateSession();
await client.close();
console.log(JSON.stringify({ tools, results }));
