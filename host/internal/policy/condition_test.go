package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// everywhere has a tool for each place where a condition can stand.
const everywhere = `"default": "deny", "tools": {
	"require":      {"require":    [{"conditions": [%[1]s]}]},
	"deny_if":      {"deny_if":    [{"conditions": [%[1]s]}]},
	"when":         {"deny_if":    [{"conditions": [], "when": [%[1]s]}]},
	"approve_if":   {"approve_if": [{"conditions": [%[1]s]}]},
	"limit":        {"limits":     [{"counter": "c", "window": 1, "max": 1, "when": [%[1]s]}]},
	"after_false":  {"deny_if":    [{"conditions": [%[2]s, %[1]s]}]},
	"behind_false": {"require":    [{"conditions": [%[1]s], "when": [%[2]s]}]}}`

const never = `{"path": "args.never", "op": "exists", "value": true}`

func conditionCases(t testing.TB) []*jsonc.Node {
	var problems diag.Problems
	root := jsonc.Read("conditions.jsonc", readFile(t, "testdata/conditions.jsonc"), &problems)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return root.Elements()
}

func TestConditions(t *testing.T) {
	wants := map[string]string{
		"holds":   "deny_if when ask charge",
		"fails":   "require",
		"some":    "require deny_if when ask charge",
		"vacuous": "",
		"wrong":   "require deny_if when approve_if limit after_false",
	}
	for _, n := range conditionCases(t) {
		condition := n.Get("condition").Value()
		p := compile(t, fmt.Sprintf(everywhere, condition, never))
		for _, group := range n.Members()[1:] {
			for _, arguments := range group.Elements() {
				if got := effects(t, p, string(arguments.Value())); got != wants[group.Name] {
					t.Errorf("%s: %s on %s: got %q, want %q", arguments.At, condition, arguments.Value(), got, wants[group.Name])
				}
			}
		}
	}
}

// effects lists the tools of everywhere that deny, and any approval or charge.
func effects(t *testing.T, p *Policy, arguments string) string {
	var seen []string
	for _, tool := range []string{"require", "deny_if", "when", "approve_if", "limit", "after_false", "behind_false"} {
		c := call(t, tool, arguments)
		charges, chargeDenial := p.Charges(c)
		rule, approvalDenial := p.Approval(c)
		switch {
		case p.Judge(c) != nil || chargeDenial != nil || approvalDenial != nil:
			seen = append(seen, tool)
		case rule != "":
			seen = append(seen, "ask")
		case len(charges) > 0:
			seen = append(seen, "charge")
		}
	}
	return strings.Join(seen, " ")
}

func TestNumberWhoseExponentCancelsItsZeros(t *testing.T) {
	p := compile(t, fmt.Sprintf(everywhere, `{"path": "args.n", "op": "lt", "value": 5}`, never))
	if p.Judge(call(t, "require", `{"n": 0.`+strings.Repeat("0", 999_999)+`9e1000000}`)) == nil {
		t.Error("9 passed for less than 5")
	}
}
