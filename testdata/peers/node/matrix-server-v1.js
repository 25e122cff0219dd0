// A legacy stdio server, which asks the client with requests of its own.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { addPlainTools, form, info, prompt, reportProgress, text } from "./matrix-tools.js";

const server = new McpServer(info);
addPlainTools(server);
server.registerTool("test_tool_with_progress", {}, (call) => reportProgress(call.sendNotification, call._meta.progressToken));
server.registerTool("elicit", {}, async () => text(await server.server.elicitInput(form)));
server.registerTool("sample", {}, async () => text(await server.server.createMessage(prompt)));
server.registerTool("roots", {}, async () => text(await server.server.listRoots()));
await server.connect(new StdioServerTransport());
