package policytest

import (
	"cmp"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	maxRepeat = 100_000
	// maxElapsed keeps the clock within what nanoseconds since 1970 can hold.
	maxElapsed = 100 * 365 * 24 * time.Hour
)

type testCase struct {
	name    string
	at      diag.Position
	call    attempt
	advance time.Duration
	repeat  int64
	expect  expectation
}

// expectation leaves empty what it does not check, but for code and wouldDeny.
type expectation struct {
	code, wouldDeny, rule, text string
	data, arguments             rawjson.Value
}

func readCases(list *jsonc.Node, upstream string) (cases []*testCase) {
	if list != nil && list.Kind == rawjson.List && len(list.Children) == 0 {
		list.Fail("there are no cases, so nothing would be tested; add one")
	}
	left := maxElapsed
	for _, n := range list.Elements() {
		if n.Object("name", "tool", "arguments", "grant", "labels", "session", "advance", "repeat", "data", "result", "failure", "expect") {
			c := readCase(n, upstream)
			c.advance = readAdvance(n.Get("advance"), left)
			cases, left = append(cases, c), left-c.advance
		}
	}
	return cases
}

func readCase(n *jsonc.Node, upstream string) *testCase {
	c := &testCase{at: n.At, repeat: 1, call: attempt{
		Name: n.Need("tool", `"run"`).Word(), Arguments: rawjson.Empty, Upstream: upstream,
		Grant: cmp.Or(n.Get("grant").Word(), "agent"), Session: n.Get("session").Word(), Labels: map[string]string{},
	}}
	c.name = cmp.Or(n.Get("name").Word(), c.call.Name)
	if arguments := n.Get("arguments"); arguments != nil {
		c.call.Arguments = objectAt(arguments)
	}
	for _, label := range n.Get("labels").Members() {
		c.call.Labels[label.Name] = label.Text()
	}
	if repeat := n.Get("repeat"); repeat != nil {
		c.repeat = repeat.Count(maxRepeat)
	}
	c.call.Result = readAnswer(n)
	c.expect = readExpectation(n.Need("expect", `"allow"`))
	return c
}

func readAdvance(n *jsonc.Node, most time.Duration) time.Duration {
	if n == nil {
		return 0
	}
	d, ok := config.ParseDuration(n.Literal.Text())
	if !ok || d > most {
		n.MustBe(`a time such as "90s", "5m" or "30d", within 100 years for the whole file`)
		return 0
	}
	return d
}

// readAnswer is what the upstream does with the call.
func readAnswer(n *jsonc.Node) gate.Result {
	data, result, failure := n.Get("data"), n.Get("result"), n.Get("failure")
	switch {
	case data != nil && result != nil, failure != nil && cmp.Or(data, result) != nil:
		n.Fail(`the upstream answers once; keep one of "data", "result" and "failure"`)
	case data != nil:
		return gate.Result{Reply: wire.Reply{Result: textResult(string(valueAt(data)))}}
	case result != nil:
		return gate.Result{Reply: wire.Reply{Result: objectAt(result)}}
	case failure != nil:
		switch failure.Choice("error", "timeout", "not_sent") {
		case "timeout":
			return gate.Result{Err: wire.Errorf(wire.CodeUpstreamTimeout, "the upstream timed out")}
		case "not_sent":
			return notSent
		}
		return gate.Result{Reply: wire.Failure(wire.Errorf(mcp.INTERNAL_ERROR, "the upstream failed"))}
	}
	return gate.Result{Reply: wire.Reply{Result: emptyResult}}
}

func readExpectation(n *jsonc.Node) expectation {
	if n == nil || n.Kind != rawjson.Object {
		return expectation{code: readCode(n)}
	}
	n.Object("code", "rule", "would_deny", "text", "data", "arguments")
	return expectation{
		code: readCode(n.Need("code", `"allow"`)), wouldDeny: readCode(n.Get("would_deny")),
		rule: n.Get("rule").Word(), text: n.Get("text").Word(),
		data: valueAt(n.Get("data")), arguments: objectAt(n.Get("arguments")),
	}
}

// readCode takes the codes that a trial can give.
func readCode(n *jsonc.Node) string {
	if n == nil {
		return ""
	}
	return n.Choice(audit.Allow, string(policy.ToolDenied), string(policy.ArgumentDenied), string(policy.NotOwner),
		string(policy.CapacityReached), string(policy.RateLimited), string(policy.PluginDenied), string(policy.PluginFailed),
		string(policy.ApprovalPending), string(policy.ResultWithheld))
}
