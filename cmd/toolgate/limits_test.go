package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitScopes(t *testing.T) {
	t.Parallel()
	scopes := []string{"session", "grant", "policy", "server", "global"}
	var tools []string
	for _, scope := range scopes {
		tools = append(tools, fmt.Sprintf(`%q: {"limits": [{"counter": "c", "window": "hour", "max": 1, "scope": %[1]q}]}`, scope))
	}
	policy := denyExcept(strings.Join(tools, ","))
	g := serve(t, setup{policy: policy, files: files{"copy.json": policy, "far.json": policy}, tables: `
[grants.carol]
upstream = "sandbox"
policy   = "copy.json"
[grants.dave]
upstream = "far"
[upstreams.far]
policy = "far.json"
` + upstream{t.TempDir()}.overStdio(t)})

	// Each caller is one step further from the first: another session, grant, policy file and upstream.
	callers := []client{g.as("alice").session(), g.as("alice").session(), g.as("bob"), g.as("carol"), g.as("dave")}
	for reach, scope := range scopes {
		callers[0].call(scope, `{}`).allowed()
		for distance, caller := range callers {
			limited := caller.call(scope, `{}`).decision.Code == "rate_limited"
			equal(t, fmt.Sprintf("scope %s limits caller %d", scope, distance), limited, distance <= reach)
		}
	}
}

func TestLimitIsExactUnderParallelCalls(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "25/hour"}`)})
	alice := g.as("alice")
	var calls []func() answer
	for i := range 100 {
		calls = append(calls, background(t, func() answer { return alice.call("run", fmt.Sprintf(`{"n":%d}`, i)) }))
	}
	passed := 0
	for i, wait := range calls {
		if a := wait(); a.ok() {
			passed++
			equal(t, "the call's own answer", a.text, fmt.Sprintf(`{"n":%d}`, i))
		} else {
			a.denied("rate_limited")
		}
	}
	equal(t, "calls that passed", passed, 25)
	g.forwarded(25)
}

func TestQuotaReturnsAsTheWindowSlides(t *testing.T) {
	t.Parallel()
	alice := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "1/second"}`)}).as("alice")
	eventually(t, "the limit is reached", func() bool { return alice.call("run", `{}`).decision.Code == "rate_limited" })
	eventually(t, "quota returns", func() bool { return alice.call("run", `{}`).ok() })
}

func TestCountersSessionsAndRecordsSurvive(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*gateway){"restart": (*gateway).stop, "kill -9": (*gateway).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "3/hour"}`)})
			alice := g.as("alice").http1().with("Connection", "close").session()
			alice.call("run", `{}`).allowed()
			alice.call("run", `{}`).allowed()
			end(g)
			g.start()
			alice.call("run", `{}`).allowed() // with the same CA, token and session
			alice.call("run", `{}`).denied("rate_limited")
			g.forwarded(3)
			equal(t, "decisions", len(g.decisions()), 4)
			g.run("audit", "verify").exits(0)
		})
	}
}
