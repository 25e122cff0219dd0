package access_test

import (
	"net/http"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestCreatedGrantIsRotatedAndRevoked(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Files: harness.Files{"ml.json": harness.DenyExcept(
		`"run": {"rate_limit": "2/hour", "require": [{"conditions": [{"path": "grant.labels.team", "op": "eq", "value": "ml"}]}]}`)}})
	old, oldToken := g.Issue("create", "ci", "--upstream", "sandbox", "--policy", "ml.json", "--label", "team=ml")
	old.Call("run", `{}`).Allowed()
	old.Call("other", `{}`).Denied("tool_denied")
	g.Run("grant", "list").Exits(0, "alice", "ci")

	stream := old.Session().Listen()
	rotated, token := g.Issue("rotate", "ci")
	harness.ShutOut(t, old, stream)
	rotated.Call("run", `{}`).Allowed()
	rotated.Call("run", `{}`).Denied("rate_limited")

	stream = rotated.Session().Listen()
	g.Run("grant", "revoke", "ci").Exits(0)
	harness.ShutOut(t, rotated, stream)
	g.Forwarded(2)
	assert.Lacks(t, g.Stored(), oldToken, token)
}

func TestExpiryEndsAGrantAndItsStreams(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	brief, _ := g.Issue("create", "brief", "--upstream", "sandbox", "--expires", "6s")
	harness.ShutOut(t, brief, brief.Session().Listen())
}

func TestDeclaredGrantStaysRevokedUntilRotated(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	alice := g.As("alice").Session()
	stream := alice.Listen()
	g.Run("grant", "revoke", "alice").Exits(0)
	harness.ShutOut(t, alice, stream)
	g.As("bob").Call("run", `{}`).Allowed()

	g.Stop()
	g.Start()
	g.As("alice").Call("run", `{}`).HasStatus(http.StatusUnauthorized)
	g.Run("grant", "rotate", "alice").Exits(1, "--reinstate")
	g.As("alice").Call("run", `{}`).HasStatus(http.StatusUnauthorized)
	g.Issue("rotate", "alice", "--reinstate")
	g.As("alice").Call("run", `{}`).Allowed()
}
