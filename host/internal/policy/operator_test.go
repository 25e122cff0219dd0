package policy

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func TestContainsRefusesAListThatOnlyPythonReads(t *testing.T) {
	p, problems := Parse("policy.json", []byte(`{"version": "1", "default": "deny", "tools": {"run":
		{"deny_if": [{"conditions": [{"path": "args.x", "op": "contains", "value": "bash"}]}]}}}`))
	if p == nil {
		t.Fatal(problems)
	}
	deep := strings.Repeat("[", 200) + strings.Repeat("]", 200)
	for text, denied := range map[string]bool{
		`["\u0062ash", NaN]`:              true,
		`["\u0062ash", -Infinity]`:        true,
		`["\u0062ash", "\ud800"]`:         true,
		`["\u0062ash", {"a": 1, "a": 2}]`: true,
		`["\u0062ash", ` + deep + `]`:     true,
		`["python"]`:                      false,
		`[ -f NaN ] && [ -d y ]`:          false,
	} {
		d := p.Judge(&Input{Tool: "run", Arguments: rawjson.Value(`{"x":` + string(rawjson.Quote(text)) + `}`)})
		if (d != nil) != denied {
			t.Errorf("%s: got %+v, want denied = %v", text, d, denied)
		}
	}
}
