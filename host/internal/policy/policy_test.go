package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const sample = `"default": "deny", "hide": ["hidden"], "hide_denied": true, "redact": ["args.env.key", "args.l[1]"],
	"all_tools": {"plugins": [{"use": "first"}]},
	"tools": {
		"hidden": {}, "never": {"deny_if": [{"conditions": []}]},
		"a/b": {"action": "deny", "reason": "Ask us."},
		"ask": {"action": "require_approval", "reason": "Costly.", "approve_if": [{"conditions": [{"path": "args.n", "op": "gt", "value": 1}]}]},
		"run": {
			"plugins": [{"use": "second", "config": {"a": [1, /* two */ 2,]}}],
			"deny_if": [{"conditions": [{"path": "args.lang", "op": "eq", "value": "bash"}]},
			            {"conditions": [{"path": "args.env.key", "op": "eq", "value": "hunter2"}]}],
			"require": [{"conditions": [{"path": "args.ttl", "op": "lte", "value": 60, "default": 1}], "on_deny": "Be brief."},
			            {"conditions": [{"path": "args.l[*]", "op": "regex", "value": "^a", "default": []}]}]}}`

func TestDenials(t *testing.T) {
	const run = "This call to run is not allowed: "
	p := compile(t, sample)
	for _, c := range []struct {
		tool, arguments string
		want            Denial
	}{
		{"other", `{}`, Denial{ToolDenied, "/default", "other is not allowed by the policy.", false}},
		{"hidden", `{}`, Denial{ToolDenied, "/hide/0", "hidden is not allowed by the policy.", true}},
		{"a/b", `{}`, Denial{ToolDenied, "/tools/a~1b/action", "a/b is not allowed by the policy. Ask us.", false}},
		{"run", `{"lang": "bash", "ttl": 61}`, Denial{ArgumentDenied, "/tools/run/require/0", run + "args.ttl must be at most 60, but it is 61. Be brief.", false}},
		{"run", `{"lang": "bash"}`, Denial{ArgumentDenied, "/tools/run/deny_if/0", run + `the policy forbids args.lang to be "bash".`, false}},
		{"run", `{"env": "hunter2"}`, Denial{ArgumentDenied, "/tools/run/deny_if/1", run + "args.env must be an object, but it is a string.", false}},
		{"run", `{"env": {"key": "hunter2"}}`, Denial{ArgumentDenied, "/tools/run/deny_if/1", run + "the policy forbids args.env.key to meet a condition that is not shown.", false}},
		{"run", `{"l": ["a", "hunter2"]}`, Denial{ArgumentDenied, "/tools/run/require/1", run + "args.l[*] must meet a condition that is not shown.", false}},
	} {
		if got := p.Judge(call(t, c.tool, c.arguments)); got == nil || *got != c.want {
			t.Errorf("got  %+v\nwant %+v", got, c.want)
		}
	}
	if d := DenyAll().Judge(&Input{Tool: "x"}); d == nil || !strings.Contains(d.Reason, "no policy") {
		t.Errorf("without a policy: %+v", d)
	}
}

func TestLists(t *testing.T) {
	for members, want := range map[string]string{
		sample:                              "run ask ",
		`"mode": "report", ` + sample:       "run ask a/b never other ",
		`"default": "deny"`:                 "run ask a/b never other hidden ",
		`"default": "allow", "hide": ["*"]`: "",
	} {
		p, got := compile(t, members), ""
		for _, tool := range strings.Fields("run ask a/b never other hidden") {
			if p.Lists(tool) {
				got += tool + " "
			}
		}
		if got != want {
			t.Errorf("lists %q, want %q", got, want)
		}
	}
}

func TestApprovalAndPlugins(t *testing.T) {
	p := compile(t, sample)
	for arguments, denied := range map[string]bool{`{}`: false, `{"n": "2"}`: true} {
		if rule, d := p.Approval(call(t, "ask", arguments)); rule != "/tools/ask/action" || (d != nil) != denied || p.ApprovalNote("ask", rule) != "Costly." {
			t.Errorf("%s: %q, %+v", arguments, rule, d)
		}
	}
	uses := p.Plugins("run")
	if len(uses) != 2 || uses[0].Config != nil || string(uses[1].Config) != `{"a":[1,2]}` || len(p.Plugins("other")) != 1 || len(p.PluginUses()) != 2 {
		t.Errorf("plugins: %+v", uses)
	}
}

func TestRedact(t *testing.T) {
	p := compile(t, sample)
	for arguments, want := range map[string]string{
		`{"env":{"key":{"a":1},"x":1e3},"l":[1,2,3]}`: `{"env":{"key":"[redacted]","x":1e3},"l":[1,"[redacted]",3]}`,
		`{"ENV":{"Key":1,"key":2},"l":"[1,2]"}`:       `{"ENV":{"Key":"[redacted]","key":"[redacted]"},"l":"[redacted]"}`,
	} {
		if got := p.Redact(call(t, "run", arguments).Arguments); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOpens(t *testing.T) {
	for _, c := range []struct{ members, open, closed string }{
		{`"default": "deny"`, "ping notifications/cancelled", "resources/list notifications/roots/list_changed"},
		{`"default": "allow"`, "sampling/createMessage notifications/resources/updated", "tasks/get notifications/tasks/status x/y"},
		{`"default": "deny", "methods": ["resources/*", "x/y"]`, "resources/templates/list notifications/resources/list_changed x/y", "resources/x prompts/get"},
		{`"default": "deny", "methods": ["resources/list"]`, "notifications/resources/list_changed", "notifications/resources/updated"},
	} {
		p := compile(t, c.members)
		for want, methods := range map[bool]string{true: c.open, false: c.closed} {
			for _, method := range strings.Fields(methods) {
				if p.Opens(method) != want {
					t.Errorf("%s: Opens(%s) is not %v", c.members, method, want)
				}
			}
		}
	}
}

func TestCharges(t *testing.T) {
	p := compile(t, `"default": "allow", "all_tools": {"limits": [{"counter": "all", "window": 90, "max": 9}]}, "tools": {
		"rate": {"rate_limit": {"max": 10, "window": 60}},
		"same": {"limits": [{"counter": "all", "window": 90, "max": 9, "increment": 2}]},
		"cpu":  {"limits": [{"counter": "cpu", "window": "Day", "max": 8, "increment_from": "args.n", "on_deny": "Use less."}]}}`)
	const all = "All tools together are limited to 9 calls per 90 seconds. Retry in 42 s."
	const cpu = "cpu is limited to a total args.n of 8 per day. "
	for _, c := range []struct{ tool, arguments, want string }{
		{"other", `{}`, "[1] " + all},
		{"same", `{}`, "[3] " + all},
		{"rate", `{}`, "[1 1] rate is limited to 10 calls per minute. Retry in 42 s."},
		{"cpu", `{"n": 0}`, "[1] " + all},
		{"cpu", `{"n": 2.1}`, "[1 3] " + cpu + "Retry in 42 s. Use less."},
		{"cpu", `{"n": 1e300}`, "[1 9007199254740992] " + cpu + "This call alone takes more than that, so it can never fit"},
		{"cpu", `{"n": -0.5}`, "[] This call to cpu is not allowed: args.n must not be negative."},
		{"cpu", `{}`, "[] This call to cpu is not allowed: args.n must be a number, but it is absent."},
	} {
		charges, d := p.Charges(call(t, c.tool, c.arguments))
		var amounts []int64
		for _, ch := range charges {
			amounts, d = append(amounts, ch.Amount), ch.Denial(c.tool, 41001*time.Millisecond)
		}
		if got := fmt.Sprint(amounts, " ", d.Reason); !strings.HasPrefix(got, c.want) {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestAllowedCallAllocatesNothing(t *testing.T) {
	p, c := compile(t, sample), call(t, "run", `{"lang": "python", "ttl": 30, "env": {"key": "k"}}`)
	allocations := testing.AllocsPerRun(100, func() {
		if p.Judge(c) != nil {
			t.Fatal("denied")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkJudge(b *testing.B) {
	for _, count := range []int{1, 1000} {
		var tools strings.Builder
		for i := range count {
			fmt.Fprintf(&tools, `"t%d": {"require": [{"conditions": [{"path": "args.ttl", "op": "lte", "value": 60}]}]},`, i)
		}
		p, c := compile(b, `"default": "deny", "tools": {`+tools.String()+`}`), call(b, "t0", `{"lang": "python", "ttl": 30}`)
		b.Run(fmt.Sprint(count, "-tools"), func(b *testing.B) {
			for b.Loop() {
				p.Judge(c)
			}
		})
	}
}
