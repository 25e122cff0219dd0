package main

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

// issue runs "grant create" or "grant rotate", and returns a client with its token.
func (g *gateway) issue(args ...string) (c client, token string) {
	g.t.Helper()
	var grant struct{ Token string }
	g.run(append([]string{"grant", "--json"}, args...)...).decode(&grant)
	c = g.withToken(grant.Token)
	c.request("ping", `{}`).allowed()
	return c, grant.Token
}

// shutOut asserts that the gateway ends the stream and then refuses the token.
func shutOut(t *testing.T, c client, stream func() answer) {
	t.Helper()
	if err := stream().hasStatus(http.StatusOK).err; os.IsTimeout(err) {
		t.Fatalf("the stream stayed open: %v", err)
	}
	c.call("run", `{}`).hasStatus(http.StatusUnauthorized)
}

// stored is all the bytes in the data folder, the gateway's log included.
func (g *gateway) stored() (all string) {
	must(g.t, filepath.WalkDir(g.path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // a temporary file may be gone by now
			all += string(data)
		}
		return err
	}))
	return all
}

func TestCreatedGrantIsRotatedAndRevoked(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{files: files{"ml.json": denyExcept(
		`"run": {"rate_limit": "2/hour", "require": [{"conditions": [{"path": "grant.labels.team", "op": "eq", "value": "ml"}]}]}`)}})
	old, oldToken := g.issue("create", "ci", "--upstream", "sandbox", "--policy", "ml.json", "--label", "team=ml")
	old.call("run", `{}`).allowed()
	old.call("other", `{}`).denied("tool_denied")
	g.run("grant", "list").exits(0, "alice", "ci")

	stream := old.session().listen()
	rotated, token := g.issue("rotate", "ci")
	shutOut(t, old, stream)
	rotated.call("run", `{}`).allowed()
	rotated.call("run", `{}`).denied("rate_limited")

	stream = rotated.session().listen()
	g.run("grant", "revoke", "ci").exits(0)
	shutOut(t, rotated, stream)
	g.forwarded(2)
	lacks(t, g.stored(), oldToken, token)
}

func TestExpiryEndsAGrantAndItsStreams(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	brief, _ := g.issue("create", "brief", "--upstream", "sandbox", "--expires", "6s")
	shutOut(t, brief, brief.session().listen())
}

func TestDeclaredGrantStaysRevokedUntilRotated(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	alice := g.as("alice").session()
	stream := alice.listen()
	g.run("grant", "revoke", "alice").exits(0)
	shutOut(t, alice, stream)
	g.as("bob").call("run", `{}`).allowed()

	g.stop()
	g.start()
	g.as("alice").call("run", `{}`).hasStatus(http.StatusUnauthorized)
	g.run("grant", "rotate", "alice").exits(1, "--reinstate")
	g.as("alice").call("run", `{}`).hasStatus(http.StatusUnauthorized)
	g.issue("rotate", "alice", "--reinstate")
	g.as("alice").call("run", `{}`).allowed()
}
