// Package practice is an MCP server to try policies on. It has the tools of the
// multi-language sandbox, keeps sessions, files and package names in memory, and
// runs and installs nothing.
package practice

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	sessionSchema = `{"type":"object","required":["action"],"additionalProperties":false,"properties":{
		"action":{"type":"string","enum":["create","list","get","pause","resume","destroy","extend"]},
		"name":{"type":"string"},
		"language":{"type":"string","enum":["python","typescript","javascript","go","rust","bash"]},
		"ttl":{"type":"number"}}}`
	installSchema = `{"type":"object","required":["session","packages"],"additionalProperties":false,"properties":{
		"session":{"type":"string"},
		"packages":{"type":"array","items":{"type":"string"}}}}`
	executeSchema = `{"type":"object","required":["language","code"],"additionalProperties":false,"properties":{
		"language":{"type":"string","enum":["python","typescript","javascript","go","rust","bash"]},
		"code":{"type":"string"},
		"session":{"type":"string"},
		"timeout":{"type":"number"},
		"ml":{"type":"boolean"}}}`
	fileSchema = `{"type":"object","required":["session","operation","path"],"additionalProperties":false,"properties":{
		"session":{"type":"string"},
		"operation":{"type":"string","enum":["read","write","list","delete"]},
		"path":{"type":"string"},
		"content":{"type":"string"}}}`
	inspectSchema = `{"type":"object","required":["target"],"additionalProperties":false,"properties":{
		"target":{"type":"string","enum":["pool","cache","sessions","audit","all"]}}}`
	securitySchema = `{"type":"object","required":["action"],"additionalProperties":false,"properties":{
		"action":{"type":"string","enum":["events","violations","stats"]},
		"count":{"type":"number"}}}`
)

// Serve speaks MCP's stdio transport, with state of its own, until in or ctx
// ends. When ctx ends it closes in and out, if they can be closed, since nothing
// else interrupts a blocked read or write.
//
// mcp-go's own stdio loop shares one session across the process, so this one
// feeds its server directly. Messages are handled in turn, which needs no lock.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	for _, end := range []any{in, out} {
		if closer, ok := end.(io.Closer); ok {
			defer context.AfterFunc(ctx, func() { closer.Close() })()
		}
	}
	err := answer(ctx, newServer(), in, out)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func answer(ctx context.Context, mcpServer *server.MCPServer, in io.Reader, out io.Writer) error {
	lines, replies := bufio.NewScanner(in), json.NewEncoder(out)
	lines.Buffer(nil, config.MaxMessageSize)
	for ctx.Err() == nil && lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if reply := mcpServer.HandleMessage(ctx, lines.Bytes()); reply != nil {
			if err := replies.Encode(reply); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}

func newServer() *server.MCPServer {
	s := server.NewMCPServer("toolgate-practice", "1", server.WithToolCapabilities(false),
		server.WithInstructions("A practice server for trying policies. It runs and installs nothing."))
	state := &sandbox{}
	s.AddTool(mcp.NewToolWithRawSchema("sandbox_session",
		"Manage practice sessions, which exist only in memory: no container starts. create needs name and language. "+
			"Other actions but list take a session's name or id in name. ttl is in seconds (default 3600); extend adds it.",
		json.RawMessage(sessionSchema)), handler(state.manage))
	s.AddTool(mcp.NewToolWithRawSchema("sandbox_install",
		"Record package names in a practice session, given by name or id. Nothing is downloaded or installed.",
		json.RawMessage(installSchema)), handler(state.install))
	s.AddTool(mcp.NewToolWithRawSchema("sandbox_execute",
		"Accept code, optionally for a practice session. The code is not run, so there is no output.",
		json.RawMessage(executeSchema)), handler(state.execute))
	s.AddTool(mcp.NewToolWithRawSchema("sandbox_file_ops",
		"Read, write, list or delete a practice session's files, which exist only in memory. Paths start at its workspace.",
		json.RawMessage(fileSchema)), handler(state.operate))
	s.AddTool(mcp.NewToolWithRawSchema("sandbox_inspect",
		"Show every caller's practice sessions. There is no pool, cache or audit log, since nothing runs.",
		json.RawMessage(inspectSchema)), handler(state.inspect))
	s.AddTool(mcp.NewToolWithRawSchema("sandbox_security",
		"Report security events. There are none, since nothing runs.",
		json.RawMessage(securitySchema)), handler(security))
	return s
}

// outcome is a tool's answer. As on the real server, a failure is success: false
// and not isError.
type outcome struct {
	Success bool   `json:"success"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func succeed(data any, format string, args ...any) outcome {
	return outcome{Success: true, Message: fmt.Sprintf(format, args...), Data: data}
}

func fail(format string, args ...any) outcome { return outcome{Message: fmt.Sprintf(format, args...)} }

func handler[Arguments any](tool func(Arguments) outcome) server.ToolHandlerFunc {
	return func(_ context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var arguments Arguments
		if err := request.BindArguments(&arguments); err != nil {
			return mcp.NewToolResultErrorFromErr("The arguments do not fit the tool's schema", err), nil
		}
		text, err := json.Marshal(tool(arguments))
		return mcp.NewToolResultText(string(text)), err
	}
}
