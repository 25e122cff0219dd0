package policytest

import (
	"bytes"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

const redacted = `"[redacted]"`

// facts is what a record tells of a call's arguments.
type facts struct {
	arguments rawjson.Value   // with placeholders for what is unknown
	unknown   map[string]bool // by folded name
	clipped   bool            // not even the names and labels are sure
	why       string          // something is unknown; empty if nothing is
}

// factsOf knows an argument to be absent if the record does not name it.
func factsOf(d *audit.Decision) facts {
	f := facts{arguments: d.Arguments, unknown: map[string]bool{}}
	if d.Clipped {
		return facts{arguments: rawjson.Empty, clipped: true, why: "the record was too large to keep whole"}
	}
	why := "values were redacted"
	if d.Arguments == nil {
		f.arguments, why = rawjson.Empty, "values were not captured; set [audit] arguments = true"
		for _, name := range d.ArgumentNames {
			f.arguments = f.arguments.With(name, rawjson.Value(redacted))
		}
	}
	for name, value := range f.arguments.Members() {
		if bytes.Contains(value, []byte(redacted)) {
			f.unknown[rawjson.Fold(name)], f.why = true, why
		}
	}
	return f
}

// lacks reports whether a rule, or a part of one, reads something unknown.
func (f facts) lacks(n *jsonc.Node) bool {
	switch {
	case n == nil || f.why == "" || n.Name == "value" || n.Name == "default":
		return false
	case n.Name != "path" && n.Name != "increment_from":
		return slices.ContainsFunc(n.Children, f.lacks)
	case f.clipped:
		return n.Text() != "grant.name"
	}
	name, isArgument := strings.CutPrefix(n.Text(), "args.")
	if end := strings.IndexAny(name, ".["); end >= 0 {
		name = name[:end]
	}
	return isArgument && f.unknown[rawjson.Fold(name)]
}
