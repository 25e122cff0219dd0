package wire

import (
	"bytes"
	"encoding/json"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// HeaderBindings are the arguments of a tool that modern HTTP mirrors in
// Mcp-Param-* headers.
func HeaderBindings(definition rawjson.Value) []mcp.ParamHeaderBinding {
	if !bytes.Contains(definition, []byte("x-mcp-header")) {
		return nil
	}
	tool := schemaOnly(definition)
	if mcp.ValidateParamHeaderAnnotations(tool) != nil {
		return nil
	}
	return mcp.ExtractParamHeaderBindings(tool)
}

// ParamHeaders are the Mcp-Param-* headers for a call to that tool.
func ParamHeaders(definition, params rawjson.Value) map[string]string {
	return mcp.GenerateParamHeaders(schemaOnly(definition), json.RawMessage(params))
}

func schemaOnly(definition rawjson.Value) *mcp.Tool {
	return &mcp.Tool{RawInputSchema: json.RawMessage(definition.Get("inputSchema"))}
}
