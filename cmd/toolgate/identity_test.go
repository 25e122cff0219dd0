package main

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
)

// jwtProvider starts a provider, and returns its tables and a way to its tokens.
func jwtProvider(t *testing.T) (server *httptest.Server, tables string, issue func(subject, group string) string) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	key := jose.JSONWebKey{Key: private, KeyID: "k"}
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}})
	}))
	t.Cleanup(server.Close)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	must(t, err)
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
		must(t, err)
		return token
	}
}

func TestIdentitySubjectsHaveQuotaAndProcessesOfTheirOwn(t *testing.T) {
	t.Parallel()
	_, tables, issue := jwtProvider(t)
	g := serve(t, setup{tables: tables, files: files{"staff.json": denyExcept(`"other": {}, "run": {"limits": [{"counter": "c", "window": "day", "max": 1}]}`)}})
	as := func(subject string) client { return g.withToken(issue(subject, "agents")) }
	as("alice").call("run", `{}`).allowed()
	as("alice").call("run", `{}`).denied("rate_limited")
	as("ben").call("run", `{}`).allowed()
	g.withToken(issue("alice", "guests")).call("run", `{}`).hasStatus(401, "no rule")
	equal(t, "grant", g.decisions()[0].Grant, "corp:alice")

	// The chores that record an act also stop the processes of ended grants.
	g.run("grant", "revoke", "bob").exits(0)
	eventually(t, "the chores", func() bool { return strings.Contains(g.read("data/audit/0000000001.jsonl"), "grant.revoke") })
	as("alice").call("other", `{}`).allowed()
	calls := g.upstream.calls()
	equal(t, "alice's process", calls[2].Process, calls[0].Process)
	equal(t, "ben shares it", calls[1].Process == calls[0].Process, false)

	g.stop()
	g.start()
	as("alice").call("run", `{}`).denied("rate_limited")
	g.write(files{"staff.json": allowAll})
	eventually(t, "the new policy", func() bool { return as("alice").call("secret", `{}`).ok() })
}

func TestIdentityTokensShareBoundsAndEndWithTheirRule(t *testing.T) {
	t.Parallel()
	_, tables, issue := jwtProvider(t)
	g := serve(t, setup{tables: tables + "[bounds]\nin_flight = 1", files: files{"staff.json": allowAll}})
	first := g.withToken(issue("ann", "agents"))
	held := background(t, func() answer { return first.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	g.withToken(issue("ann", "agents")).call("run", `{}`).hasStatus(429, "in_flight")
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), `"agents"`, `"people"`, 1)})
	equal(t, "the held call succeeded", held().ok(), false)
	first.call("run", `{}`).hasStatus(401, "no rule")
}

func TestIdentityProviderThatIsAway(t *testing.T) {
	t.Parallel()
	server, tables, issue := jwtProvider(t)
	server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	g := prepare(t, setup{tables: tables})
	g.run("check").exits(1, "staff.json")
	g.write(files{"staff.json": allowAll})
	g.start()
	g.withToken(issue("ann", "agents")).request("tools/list", `{}`).hasStatus(503)
	g.withToken(issue("ann", "agents")).call("run", `{}`).denied("unavailable")
	g.as("alice").call("run", `{}`).allowed()
	contains(t, g.log(), "cannot fetch an identity provider's keys")
}

func TestASubjectsCallOutlivesAnEditOfItsLabels(t *testing.T) {
	t.Parallel()
	_, tables, issue := jwtProvider(t)
	g := serve(t, setup{tables: tables, files: files{"staff.json": allowAll}})
	ann := g.withToken(issue("ann", "agents"))
	held := background(t, func() answer { return ann.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), `claims = { groups = "agents" }`, "claims = { groups = \"agents\" }\nlabels = { added = \"now\" }", 1)})
	eventually(t, "a reload", func() bool { return strings.Contains(g.log(), "msg=reloaded") })
	g.run("freeze", "--label", "added=now").exits(0)
	held().denied("frozen", "cancelled") // by the freeze, which sees the new label, and not by the reload
}
