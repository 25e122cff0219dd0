package access_test

import (
	"encoding/json"
	"net/http"
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func awaitAdminAct(g *harness.Gateway, parts ...string) {
	g.T.Helper()
	harness.Eventually(g.T, "the act is recorded", func() bool { return strings.Contains(g.Run("audit", "list", "--acts", "--json").Stdout, parts[0]) })
	assert.Contains(g.T, g.Run("audit", "list", "--acts", "--json").Stdout, parts...)
}

func TestAdminNeedsItsOwnCredential(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable})
	admin, reader := g.AdminAs("admin"), g.AdminAs("admin-read-only")
	for _, route := range []string{"GET /metrics", "GET session", "GET overview", "GET decisions", "GET approvals", "GET approvals/count", "GET grants", "GET grants/bob/clients", "GET policies", "GET upstreams/sandbox"} {
		g.AdminAs("alice").Do(route, "", 401)
		admin.And("Authorization", "").Do(route, "", 401)
		reader.Do(route, "", 200)
	}
	for _, route := range []string{"POST grants", "POST grants/bob/rotate", "POST grants/bob/revoke", "POST approvals/x/approve", "POST approvals/x/deny"} {
		g.AdminAs("alice").Do(route, "", 401)
		reader.Do(route, "", 403, "read-only")
	}
	g.As("admin").Request("ping", "{}").HasStatus(401)
	admin.And("Host", "other.test").Do("GET /", "", 403)
	admin.And("Origin", "https://other.test").Do("GET grants", "", 403)
	admin.Do("POST grants", strings.Repeat(" ", 1<<20+1), 413)
	admin.Do("GET nothing", "", 404, `"error"`)
	page := admin.And("Authorization", "").Do("GET /", "", 200)
	assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	assert.Equal(t, "caching", page.Header.Get("Cache-Control"), "no-store")
	info, err := os.Stat(g.Path("data/admin.token"))
	assert.Must(t, err)
	assert.Equal(t, "the token file's mode", info.Mode().Perm(), 0o600)
}

func TestAdminConfigurationRefusals(t *testing.T) {
	t.Parallel()
	token := strings.Repeat("x", 40)
	harness.Prepare(t, harness.Setup{Tables: harness.AdminTable, Files: harness.Files{"data/admin.token": token, "data/bob.token": token}}).Run("serve").Exits(1, `grant "bob"`)
	harness.Prepare(t, harness.Setup{Tables: harness.AdminTable + "[grants.admin]\nupstream = 'sandbox'"}).Run("check").Exits(1, "administrator")
	harness.Prepare(t, harness.Setup{Tables: "[admin]\nlisten = ':0'\n[tls]\nmode = 'off'"}).Run("check").Exits(1, "allow_plaintext")
	harness.Prepare(t, harness.Setup{}).Run("console").Exits(1, "[admin]")
	harness.Prepare(t, harness.Setup{Tables: harness.AdminTable}).Run("console").Exits(1, "not running")
}

func TestAdminSignInLink(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable})
	stranger := g.AdminAs("admin").And("Authorization", "")
	page := stranger.And("Origin", stranger.URL).And("X-Toolgate-Console", "1")
	signIn := func(args ...string) harness.AdminAPI {
		_, secret, _ := strings.Cut(strings.TrimSpace(g.Run(args...).Exits(0).Stdout), "/#signin=")
		body := `{"secret":"` + secret + `"}`
		stranger.Do("POST session", body, 403)
		signedIn := page.Do("POST session", body, 200)
		cookie, proof := signedIn.Header.Get("Set-Cookie"), regexp.MustCompile(`"proof":"(\w+)"`).FindStringSubmatch(signedIn.Body)[1]
		assert.Contains(t, cookie, "__Host-", "HttpOnly", "Secure", "SameSite=Strict")
		page.Do("POST session", body, 401)
		cookieAlone := page.And("Cookie", strings.Split(cookie, ";")[0])
		cookieAlone.Do("GET approvals", "", 401)
		return cookieAlone.And("X-Toolgate-Console", proof)
	}
	signIn("console", "--read-only").Do("POST grants/bob/revoke", "", 403, "read-only")
	browser := signIn("console")
	browser.And("Origin", "").Do("POST grants/bob/revoke", "", 403)
	browser.And("Origin", g.URL).Do("POST grants/bob/revoke", "", 403)
	browser.And("X-Toolgate-Console", "").Do("POST grants/bob/revoke", "", 401)
	browser.Do("POST grants/bob/revoke", "", 200, `"revoked"`)
	me, err := user.Current()
	assert.Must(t, err)
	awaitAdminAct(g, "grant.revoke", `"`+me.Username+`"`)
	browser.Do("DELETE session", "", 200)
	browser.Do("GET session", "", 401)
}

func TestAdminShowsDecisions(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable, Policy: harness.DenyExcept("\n\"echo\": {},\n\"drop\": {\"action\": \"deny\"}\n")})
	alice, admin := g.As("alice").Session(), g.AdminAs("admin")
	admin.Do("GET decisions", "", 200, "[]")
	for range 5 {
		alice.Call("echo", "{}").Allowed()
	}
	alice.Call("drop", "{}").Denied("tool_denied")
	all := admin.IDs("GET decisions")
	for query, want := range map[string][]string{
		"limit=2&before=" + all[1]: all[2:4], "after=" + all[2]: all[:2], "after=" + all[0]: nil, "decision=deny": all[:1], "grant=bob": nil,
	} {
		assert.Equal(t, query, strings.Join(admin.IDs("GET decisions?"+query), " "), strings.Join(want, " "))
	}
	admin.Do("GET decisions?limit=0", "", 400)
	admin.Do("GET decisions/none", "", 404)
	admin.Do("GET decisions/"+all[1], "", 200, `"status":"ok"`)
	admin.Do("GET decisions/"+all[0], "", 200, `"unchanged"`, `"line":3`, `\"drop\"`)
	for range 2 {
		admin.Do("GET overview", "", 200, `"allowed":5,"denied":1,"held":0,"buckets"`)
	}
	g.Stop()
	g.Write(harness.Files{"policy.json": harness.AllowAll})
	g.Start()
	admin = g.AdminAs("admin")
	admin.Do("GET overview?range=7d", "", 200, `"allowed":5,"denied":1,"held":0,"buckets"`)
	admin.Do("GET decisions/"+all[0], "", 200, `"changed"`, `"lines":[]`)
}

func TestAdminManagesGrants(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable, Policy: harness.DenyExcept(`"echo": {"rate_limit": "3/hour"}`), Files: harness.Files{"other.json": harness.AllowAll}})
	admin := g.AdminAs("admin")
	holder := func(made harness.Answer) harness.Client {
		var grant struct{ Token string }
		assert.Must(t, json.Unmarshal([]byte(made.Body), &grant))
		return g.WithToken(grant.Token)
	}
	admin.Do("POST grants", `{"name":"ci","upstream":"sandbox","policy":"other.json"}`, 400, "neither a preset")
	admin.Do("POST grants", `{"name":"ci","upstream":"sandbox","polcy":""}`, 400, "polcy")
	first := holder(admin.Do("POST grants", `{"name":"ci","upstream":"sandbox","policy":"policy.json"}`, 200))
	first.Session().Call("echo", "{}").Allowed()
	assert.Lacks(t, admin.Do("GET grants", "", 200, `"used":1`).Body, `"token"`)
	second := holder(admin.Do("POST grants/ci/rotate", "", 200))
	first.Request("ping", "{}").HasStatus(http.StatusUnauthorized)
	second.Session()
	admin.Do("POST grants/ci/revoke", "", 200)
	second.Request("ping", "{}").HasStatus(http.StatusUnauthorized)
	admin.Do("POST grants/nobody/revoke", "", 404)
}

func TestAdminDecidesApprovals(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable, Policy: harness.DenyExcept(`"echo": {"action": "require_approval"}`)})
	alice, admin := g.As("alice").Session(), g.AdminAs("admin")
	ask := func(arguments string) (id string, result func() harness.Answer) {
		result = harness.Background(t, func() harness.Answer { return alice.Call("echo", arguments) })
		harness.Eventually(t, "the call waits", func() bool { return len(admin.IDs("GET approvals")) == 1 })
		return admin.IDs("GET approvals")[0], result
	}
	id, result := ask("{\"n\":9007199254740993,\"s\":\"a\u202eb\"}")
	admin.Do("GET approvals", "", 200, `"n":9007199254740993`, `\"n\": 9007199254740993`, `a\\u{202E}b`)
	admin.Do("GET approvals/count", "", 200, `{"pending":1}`)
	admin.Do("POST approvals/"+id+"/deny", `{"note":"`+strings.Repeat("x", 2001)+`"}`, 400, "at most 2000")
	admin.Do("POST approvals/"+id+"/deny", `{"note":"Not today."}`, 200)
	result().Denied("approval_denied", "Not today.")
	id, result = ask("{}")
	admin.Do("POST approvals/"+id+"/approve", "", 200)
	result().Allowed()
	admin.Do("POST approvals/"+id+"/approve", "", 409)
	awaitAdminAct(g, "approval.approve", "admin token")
}

func TestAdminExplainsToolsAndCalls(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable, Policy: `{"version": "1", "default": "deny", "hide": ["e"], "tools": {
		"a": {}, "b": {"rate_limit": "1/hour", "deny_if": [{"conditions": [{"path": "args.n", "op": "eq", "value": 9007199254740993}]}]},
		"c": {"action": "require_approval"}}}`})
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"a"},{"name":"b"},{"name":"c"},{"name":"d"},{"name":"e"}]}`)
	reader := g.AdminAs("admin-read-only")
	reader.Do("GET upstreams/sandbox", "", 200, `"allow","rule":"/tools/a","line":2`, `"conditional","rule":"/tools/b"`,
		`"require_approval","rule":"/tools/c/action"`, `"deny","rule":"/default"`, `"hidden","rule":"/hide/0"`)
	for range 2 {
		reader.Do("POST playground", `{"grant":"alice","tool":"b","arguments":{"n":9007199254740992}}`, 200, `"verdict":"allow"`)
	}
	reader.Do("POST playground", `{"grant":"alice","tool":"b","arguments":"{\"n\": 9007199254740993}"}`, 200, `"verdict":"deny"`, "argument_denied")
	reader.Do("POST playground", `{"grant":"alice","tool":"c"}`, 200, `"verdict":"ask"`)
	reader.Do("POST playground", `{"grant":"alice","tool":"a","arguments":[]}`, 400)
	g.Forwarded(0)
	assert.Equal(t, "records", len(reader.IDs("GET decisions"))+len(reader.IDs("GET approvals")), 0)
}
