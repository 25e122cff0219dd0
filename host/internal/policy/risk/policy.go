package risk

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Policy is a commented default-deny policy with each tool's recommended rule.
func (r Report) Policy() []byte {
	var out, hidden, listed bytes.Buffer
	out.WriteString("// Recommended by toolgate scan, from what the server says of its tools. Review it before use.\n")
	out.WriteString("// A tool that is not listed, such as one that the server adds later, is denied.\n")
	if r.Preset != "" {
		fmt.Fprintf(&out, "// The preset builtin:%s is made for this server, and also bounds arguments.\n", r.Preset)
	}
	for _, tool := range r.Tools {
		switch {
		case !nameable(tool.Tool):
			fmt.Fprintf(&out, "// Denied, since a policy cannot name it: \"%s\"\n", diag.Visible(diag.Clip(tool.Tool, 80)))
		case tool.Hide:
			fmt.Fprintf(&hidden, "    // %s\n    %s,\n", tool.comment(), rawjson.Quote(tool.Tool))
		default:
			fmt.Fprintf(&listed, "    // %s\n    %s: %s,\n", tool.comment(), rawjson.Quote(tool.Tool), spaced(tool.Rule))
		}
	}
	out.WriteString("{\n  \"version\": \"1\",\n  \"default\": \"deny\",\n")
	if hidden.Len() > 0 {
		fmt.Fprintf(&out, "  \"hide\": [\n%s  ],\n", &hidden)
	}
	fmt.Fprintf(&out, "  \"tools\": {\n%s  },\n}\n", &listed)
	return out.Bytes()
}

// nameable excludes patterns, and names that a reviewer would not see as they are.
func nameable(tool string) bool {
	return tool != "" && tool == strings.TrimSpace(tool) && !strings.Contains(tool, "*") && diag.Visible(tool) == tool
}

func (r Rating) comment() string {
	doubt := ""
	if r.Unsure {
		doubt = ", unsure"
	}
	return diag.Visible(fmt.Sprintf("%s, %s risk%s. %s", r.Category, r.Risk, doubt, r.Why))
}

// spaced writes a flat object as a person would.
func spaced(rule rawjson.Value) string {
	var members []string
	for name, value := range rule.Members() {
		members = append(members, fmt.Sprintf("%s: %s", rawjson.Quote(name), value))
	}
	if members == nil {
		return "{}"
	}
	return "{ " + strings.Join(members, ", ") + " }"
}
