// A stdio server of both eras, which asks the client with input-required results.
import { inputRequired, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { addPlainTools, form, info, prompt, reportProgress, text } from "./matrix-tools.js";

const asking = (question) => ({ mcpReq }) =>
  mcpReq.inputResponses?.question ? text(mcpReq.inputResponses.question) : inputRequired({ inputRequests: { question } });

serveStdio(() => {
  const server = new McpServer(info);
  addPlainTools(server);
  server.registerTool("test_tool_with_progress", {}, ({ mcpReq }) => reportProgress(mcpReq.notify, mcpReq._meta.progressToken));
  server.registerTool("elicit", {}, asking(inputRequired.elicit(form)));
  server.registerTool("sample", {}, asking(inputRequired.createMessage(prompt)));
  server.registerTool("roots", {}, asking(inputRequired.listRoots()));
  return server;
});
