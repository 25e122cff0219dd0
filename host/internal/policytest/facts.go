package policytest

import (
	"bytes"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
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

// lacks reports whether a check reads something unknown.
func (f facts) lacks(check policy.Check) bool {
	if f.clipped {
		return check.Labels || len(check.Arguments) > 0
	}
	return slices.ContainsFunc(check.Arguments, func(name string) bool { return f.unknown[rawjson.Fold(name)] })
}
