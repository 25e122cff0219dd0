package access_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// jwtProvider starts a provider, and returns its tables and a way to its tokens.
func jwtProvider(t *testing.T) (server *httptest.Server, tables string, issue func(subject, group string) string) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	assert.Must(t, err)
	key := jose.JSONWebKey{Key: private, KeyID: "k"}
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	}))
	t.Cleanup(server.Close)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	assert.Must(t, err)
	tables = fmt.Sprintf(`[identity.corp]
issuer = %q
jwks_url = %[1]q
audience = "gw"
[[identity.corp.rules]]
claims = { groups = "agents" }
upstream = "sandbox"
policy = "staff.json"
`, server.URL)
	return server, tables, func(subject, group string) string {
		token, err := jwt.Signed(signer).Claims(map[string]any{
			"iss": server.URL, "aud": "gw", "sub": subject, "groups": group, "jti": rand.Text(), "exp": time.Now().Add(time.Hour).Unix(),
		}).Serialize()
		assert.Must(t, err)
		return token
	}
}

func TestIdentitySubjectsHaveQuotaAndProcessesOfTheirOwn(t *testing.T) {
	t.Parallel()
	_, tables, issue := jwtProvider(t)
	g := harness.Serve(t, harness.Setup{Tables: tables, Files: harness.Files{"staff.json": harness.DenyExcept(`"other": {}, "run": {"limits": [{"counter": "c", "window": "day", "max": 1}]}`)}})
	as := func(subject string) harness.Client { return g.WithToken(issue(subject, "agents")) }
	as("alice").Call("run", `{}`).Allowed()
	as("alice").Call("run", `{}`).Denied("rate_limited")
	as("ben").Call("run", `{}`).Allowed()
	g.WithToken(issue("alice", "guests")).Call("run", `{}`).HasStatus(401, "no rule")
	assert.Equal(t, "grant", g.Decisions()[0].Grant, "corp:alice")

	// The chores that record an act also stop the processes of ended grants.
	g.Run("grant", "revoke", "bob").Exits(0)
	harness.Eventually(t, "the chores", func() bool { return strings.Contains(g.Read("data/audit/0000000001.jsonl"), "grant.revoke") })
	as("alice").Call("other", `{}`).Allowed()
	calls := g.Upstream.Calls()
	assert.Equal(t, "alice's process", calls[2].Process, calls[0].Process)
	assert.Equal(t, "ben shares it", calls[1].Process == calls[0].Process, false)

	g.Stop()
	g.Start()
	as("alice").Call("run", `{}`).Denied("rate_limited")
	g.Write(harness.Files{"staff.json": harness.AllowAll})
	harness.Eventually(t, "the new policy", func() bool { return as("alice").Call("secret", `{}`).OK() })
}

func TestIdentityTokensShareBoundsAndEndWithTheirRule(t *testing.T) {
	t.Parallel()
	_, tables, issue := jwtProvider(t)
	g := harness.Serve(t, harness.Setup{Tables: tables + "[bounds]\nin_flight = 1", Files: harness.Files{"staff.json": harness.AllowAll}})
	first := g.WithToken(issue("ann", "agents"))
	held := harness.Background(t, func() harness.Answer { return first.Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	g.WithToken(issue("ann", "agents")).Call("run", `{}`).HasStatus(429, "in_flight")
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), `"agents"`, `"people"`, 1)})
	assert.Equal(t, "the held call succeeded", held().OK(), false)
	first.Call("run", `{}`).HasStatus(401, "no rule")
}

func TestIdentityProviderThatIsAway(t *testing.T) {
	t.Parallel()
	server, tables, issue := jwtProvider(t)
	server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	g := harness.Prepare(t, harness.Setup{Tables: tables})
	g.Run("check").Exits(1, "staff.json")
	g.Write(harness.Files{"staff.json": harness.AllowAll})
	g.Start()
	g.WithToken(issue("ann", "agents")).Request("tools/list", `{}`).HasStatus(503)
	g.WithToken(issue("ann", "agents")).Call("run", `{}`).Denied("unavailable")
	g.As("alice").Call("run", `{}`).Allowed()
	assert.Contains(t, g.Log(), "cannot fetch an identity provider's keys")
}

func TestASubjectsCallOutlivesAnEditOfItsLabels(t *testing.T) {
	t.Parallel()
	_, tables, issue := jwtProvider(t)
	g := harness.Serve(t, harness.Setup{Tables: tables, Files: harness.Files{"staff.json": harness.AllowAll}})
	ann := g.WithToken(issue("ann", "agents"))
	held := harness.Background(t, func() harness.Answer { return ann.Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), `claims = { groups = "agents" }`, "claims = { groups = \"agents\" }\nlabels = { added = \"now\" }", 1)})
	harness.Eventually(t, "a reload", func() bool { return strings.Contains(g.Log(), "msg=reloaded") })
	g.Run("freeze", "--label", "added=now").Exits(0)
	held().Denied("frozen", "cancelled") // by the freeze, which sees the new label, and not by the reload
}
