package policytest

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Result is how one case went.
type Result struct {
	diag.Position
	Name        string       `json:"name"`
	Passed      bool         `json:"passed"`
	Repetition  int64        `json:"repetition,omitzero"` // the one that failed, of a repeated call
	Differences []Difference `json:"differences"`
	Verdict     Verdict      `json:"verdict"`
	RuleAt      string       `json:"rule_at,omitempty"`
	// SchemaSkipped says that the policy wants a schema check for which the file has no definitions.
	SchemaSkipped bool `json:"schema_skipped"`
}

// Difference is one expectation that was not met.
type Difference struct {
	What     string `json:"what"`
	Expected string `json:"expected"`
	Got      string `json:"got"`
}

// Run runs the file's cases in order under r.
func (f *File) Run(ctx context.Context, r *gate.Rules) ([]Result, error) {
	t, err := New(f.start)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	results := make([]Result, len(f.cases))
	for i, c := range f.cases {
		t.Now = t.Now.Add(c.advance)
		results[i] = f.runCase(ctx, t, r, c)
	}
	return results, nil
}

// runCase goes on repeating after a failure, so that later cases meet the state that they expect.
func (f *File) runCase(ctx context.Context, t *Trial, r *gate.Rules, c *testCase) Result {
	call := c.call
	call.Definition = f.tools[call.Name]
	call.Schema = schema.New(call.Definition.Get("inputSchema"))
	result := Result{Position: c.at, Name: c.name, Passed: true, SchemaSkipped: f.tools == nil && r.ValidatesArguments(call.Name) != ""}
	skipped := func(check policy.Check) bool { return result.SchemaSkipped && check.Kind == policy.SchemaCheck }
	for i := range c.repeat {
		v, admission := t.admit(ctx, t.evaluate(ctx, *r, &call, skipped))
		if admission != nil {
			v = t.finish(ctx, v, admission, call.Result)
		}
		if !result.Passed {
			continue
		}
		result.Verdict, result.Differences = v, c.expect.compare(v)
		if result.Passed = len(result.Differences) == 0; !result.Passed && c.repeat > 1 {
			result.Repetition = i + 1
		}
	}
	if rule := result.Verdict.Rule; rule != "" {
		result.RuleAt = r.Position(rule).String()
	}
	return result
}

func (e *expectation) compare(v Verdict) (differences []Difference) {
	check := func(met bool, what, expected, got string) {
		if !met {
			differences = append(differences, Difference{what, cmp.Or(expected, "none"), cmp.Or(got, "none")})
		}
	}
	text, data := textOf(v.Reply), dataOf(v.Reply)
	check(e.code == v.Code, "code", e.code, v.Code)
	check(e.wouldDeny == v.WouldDeny, "would_deny", e.wouldDeny, v.WouldDeny)
	check(e.rule == "" || e.rule == v.Rule, "rule", e.rule, v.Rule)
	check(strings.Contains(text, e.text), "text", e.text, text)
	check(matches(e.data, data), "data", string(e.data), string(data))
	check(matches(e.arguments, v.Forwarded), "arguments", string(e.arguments), string(v.Forwarded))
	return differences
}

func matches(expected, got rawjson.Value) bool {
	return expected == nil || got != nil && bytes.Equal(expected.Canonical(), got.Canonical())
}

func textOf(reply wire.Reply) string {
	if reply.Error != nil {
		return reply.Error.Get("message").Text()
	}
	var texts []string
	for block := range reply.Result.Get("content").Elements() {
		if text := block.Get("text").Text(); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

// dataOf is a result's structured content, or else the JSON in its text.
func dataOf(reply wire.Reply) rawjson.Value {
	if structured := reply.Result.Get("structuredContent"); !structured.Missing() {
		return structured
	}
	data, _ := rawjson.Parse([]byte(textOf(reply)), rawjson.DefaultDepth) // plain text has none
	return data
}
