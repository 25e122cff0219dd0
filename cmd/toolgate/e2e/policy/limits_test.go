package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestLimitScopes(t *testing.T) {
	t.Parallel()
	scopes := []string{"session", "grant", "policy", "server", "global"}
	var tools []string
	for _, scope := range scopes {
		tools = append(tools, fmt.Sprintf(`%q: {"limits": [{"counter": "c", "window": "hour", "max": 1, "scope": %[1]q}]}`, scope))
	}
	policy := harness.DenyExcept(strings.Join(tools, ","))
	g := harness.Serve(t, harness.Setup{Policy: policy, Files: harness.Files{"copy.json": policy, "far.json": policy}, Tables: `
[grants.carol]
upstream = "sandbox"
policy   = "copy.json"
[grants.dave]
upstream = "far"
[upstreams.far]
policy = "far.json"
` + harness.Upstream{Dir: t.TempDir()}.OverStdio(t)})

	// Each caller is one step further from the first: another session, grant, policy file and upstream.
	callers := []harness.Client{g.As("alice").Session(), g.As("alice").Session(), g.As("bob"), g.As("carol"), g.As("dave")}
	for reach, scope := range scopes {
		callers[0].Call(scope, `{}`).Allowed()
		for distance, caller := range callers {
			limited := caller.Call(scope, `{}`).Decision.Code == "rate_limited"
			assert.Equal(t, fmt.Sprintf("scope %s limits caller %d", scope, distance), limited, distance <= reach)
		}
	}
}

func TestLimitIsExactUnderParallelCalls(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "25/hour"}`)})
	alice := g.As("alice")
	var calls []func() harness.Answer
	for i := range 100 {
		calls = append(calls, harness.Background(t, func() harness.Answer { return alice.Call("run", fmt.Sprintf(`{"n":%d}`, i)) }))
	}
	passed := 0
	for i, wait := range calls {
		if a := wait(); a.OK() {
			passed++
			assert.Equal(t, "the call's own answer", a.Text, fmt.Sprintf(`{"n":%d}`, i))
		} else {
			a.Denied("rate_limited")
		}
	}
	assert.Equal(t, "calls that passed", passed, 25)
	g.Forwarded(25)
}

func TestQuotaReturnsAsTheWindowSlides(t *testing.T) {
	t.Parallel()
	alice := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "1/second"}`)}).As("alice")
	harness.Eventually(t, "the limit is reached", func() bool { return alice.Call("run", `{}`).Decision.Code == "rate_limited" })
	harness.Eventually(t, "quota returns", func() bool { return alice.Call("run", `{}`).OK() })
}

func TestCountersSessionsAndRecordsSurvive(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Gateway){"restart": (*harness.Gateway).Stop, "kill -9": (*harness.Gateway).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "3/hour"}`)})
			alice := g.As("alice").HTTP1().With("Connection", "close").Session()
			alice.Call("run", `{}`).Allowed()
			alice.Call("run", `{}`).Allowed()
			end(g)
			g.Start()
			alice.Call("run", `{}`).Allowed() // with the same CA, token and session
			alice.Call("run", `{}`).Denied("rate_limited")
			g.Forwarded(3)
			assert.Equal(t, "decisions", len(g.Decisions()), 4)
			g.Run("audit", "verify").Exits(0)
		})
	}
}
