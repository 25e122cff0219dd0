package main

import (
	"encoding/json"
	"net/http"
	"os"
	"os/user"
	"regexp"
	"strings"
	"testing"
)

const adminTable = "[admin]\nlisten = \"127.0.0.1:0\"\n"

// adminAPI is a client of the admin listener.
type adminAPI struct{ client }

func (g *gateway) adminAs(tokenName string) adminAPI {
	c := g.as(tokenName)
	c.url = strings.TrimSpace(g.read("data/admin-url"))
	return adminAPI{c}
}

func (a adminAPI) and(header, value string) adminAPI { return adminAPI{a.with(header, value)} }

// do takes a route such as "GET session".
func (a adminAPI) do(route, body string, status int, parts ...string) answer {
	a.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	got := a.at(path).send(method, body)()
	if got.status != status {
		a.t.Fatalf("%s: want %d, got %v", route, status, got)
	}
	contains(a.t, got.body, parts...)
	return got
}

func (a adminAPI) ids(route string) (ids []string) {
	a.t.Helper()
	var list []struct{ ID string }
	must(a.t, json.Unmarshal([]byte(a.do(route, "", 200).body), &list))
	for _, item := range list {
		ids = append(ids, item.ID)
	}
	return ids
}

func (g *gateway) awaitAdminAct(parts ...string) {
	g.t.Helper()
	eventually(g.t, "the act is recorded", func() bool { return strings.Contains(g.run("audit", "list", "--acts", "--json").stdout, parts[0]) })
	contains(g.t, g.run("audit", "list", "--acts", "--json").stdout, parts...)
}

func TestAdminNeedsItsOwnCredential(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: adminTable})
	admin, reader := g.adminAs("admin"), g.adminAs("admin-read-only")
	for _, route := range []string{"GET /metrics", "GET session", "GET overview", "GET decisions", "GET approvals", "GET approvals/count", "GET grants", "GET grants/bob/clients", "GET policies", "GET upstreams/sandbox"} {
		g.adminAs("alice").do(route, "", 401)
		admin.and("Authorization", "").do(route, "", 401)
		reader.do(route, "", 200)
	}
	for _, route := range []string{"POST grants", "POST grants/bob/rotate", "POST grants/bob/revoke", "POST approvals/x/approve", "POST approvals/x/deny"} {
		g.adminAs("alice").do(route, "", 401)
		reader.do(route, "", 403, "read-only")
	}
	g.as("admin").request("ping", "{}").hasStatus(401)
	admin.and("Host", "other.test").do("GET /", "", 403)
	admin.and("Origin", "https://other.test").do("GET grants", "", 403)
	admin.do("POST grants", strings.Repeat(" ", 1<<20+1), 413)
	admin.do("GET nothing", "", 404, `"error"`)
	page := admin.and("Authorization", "").do("GET /", "", 200)
	contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	equal(t, "caching", page.header.Get("Cache-Control"), "no-store")
	info, err := os.Stat(g.path("data/admin.token"))
	must(t, err)
	equal(t, "the token file's mode", info.Mode().Perm(), 0o600)
}

func TestAdminConfigurationRefusals(t *testing.T) {
	t.Parallel()
	token := strings.Repeat("x", 40)
	prepare(t, setup{tables: adminTable, files: files{"data/admin.token": token, "data/bob.token": token}}).run("serve").exits(1, `grant "bob"`)
	prepare(t, setup{tables: adminTable + "[grants.admin]\nupstream = 'sandbox'"}).run("check").exits(1, "administrator")
	prepare(t, setup{tables: "[admin]\nlisten = ':0'\n[tls]\nmode = 'off'"}).run("check").exits(1, "allow_plaintext")
	prepare(t, setup{}).run("console").exits(1, "[admin]")
	prepare(t, setup{tables: adminTable}).run("console").exits(1, "not running")
}

func TestAdminSignInLink(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: adminTable})
	stranger := g.adminAs("admin").and("Authorization", "")
	page := stranger.and("Origin", stranger.url).and("X-Toolgate-Console", "1")
	signIn := func(args ...string) adminAPI {
		_, secret, _ := strings.Cut(strings.TrimSpace(g.run(args...).exits(0).stdout), "/#signin=")
		body := `{"secret":"` + secret + `"}`
		stranger.do("POST session", body, 403)
		signedIn := page.do("POST session", body, 200)
		cookie, proof := signedIn.header.Get("Set-Cookie"), regexp.MustCompile(`"proof":"(\w+)"`).FindStringSubmatch(signedIn.body)[1]
		contains(t, cookie, "__Host-", "HttpOnly", "Secure", "SameSite=Strict")
		page.do("POST session", body, 401)
		cookieAlone := page.and("Cookie", strings.Split(cookie, ";")[0])
		cookieAlone.do("GET approvals", "", 401)
		return cookieAlone.and("X-Toolgate-Console", proof)
	}
	signIn("console", "--read-only").do("POST grants/bob/revoke", "", 403, "read-only")
	browser := signIn("console")
	browser.and("Origin", "").do("POST grants/bob/revoke", "", 403)
	browser.and("Origin", g.url).do("POST grants/bob/revoke", "", 403)
	browser.and("X-Toolgate-Console", "").do("POST grants/bob/revoke", "", 401)
	browser.do("POST grants/bob/revoke", "", 200, `"revoked"`)
	me, err := user.Current()
	must(t, err)
	g.awaitAdminAct("grant.revoke", `"`+me.Username+`"`)
	browser.do("DELETE session", "", 200)
	browser.do("GET session", "", 401)
}

func TestAdminShowsDecisions(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: adminTable, policy: denyExcept("\n\"echo\": {},\n\"drop\": {\"action\": \"deny\"}\n")})
	alice, admin := g.as("alice").session(), g.adminAs("admin")
	admin.do("GET decisions", "", 200, "[]")
	for range 5 {
		alice.call("echo", "{}").allowed()
	}
	alice.call("drop", "{}").denied("tool_denied")
	all := admin.ids("GET decisions")
	for query, want := range map[string][]string{
		"limit=2&before=" + all[1]: all[2:4], "after=" + all[2]: all[:2], "after=" + all[0]: nil, "decision=deny": all[:1], "grant=bob": nil,
	} {
		equal(t, query, strings.Join(admin.ids("GET decisions?"+query), " "), strings.Join(want, " "))
	}
	admin.do("GET decisions?limit=0", "", 400)
	admin.do("GET decisions/none", "", 404)
	admin.do("GET decisions/"+all[1], "", 200, `"status":"ok"`)
	admin.do("GET decisions/"+all[0], "", 200, `"unchanged"`, `"line":3`, `\"drop\"`)
	for range 2 {
		admin.do("GET overview", "", 200, `"allowed":5,"denied":1,"held":0,"buckets"`)
	}
	g.stop()
	g.write(files{"policy.json": allowAll})
	g.start()
	admin = g.adminAs("admin")
	admin.do("GET overview?range=7d", "", 200, `"allowed":5,"denied":1,"held":0,"buckets"`)
	admin.do("GET decisions/"+all[0], "", 200, `"changed"`, `"lines":[]`)
}

func TestAdminManagesGrants(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: adminTable, policy: denyExcept(`"echo": {"rate_limit": "3/hour"}`), files: files{"other.json": allowAll}})
	admin := g.adminAs("admin")
	holder := func(made answer) client {
		var grant struct{ Token string }
		must(t, json.Unmarshal([]byte(made.body), &grant))
		return g.withToken(grant.Token)
	}
	admin.do("POST grants", `{"name":"ci","upstream":"sandbox","policy":"other.json"}`, 400, "neither a preset")
	admin.do("POST grants", `{"name":"ci","upstream":"sandbox","polcy":""}`, 400, "polcy")
	first := holder(admin.do("POST grants", `{"name":"ci","upstream":"sandbox","policy":"policy.json"}`, 200))
	first.session().call("echo", "{}").allowed()
	lacks(t, admin.do("GET grants", "", 200, `"used":1`).body, `"token"`)
	second := holder(admin.do("POST grants/ci/rotate", "", 200))
	first.request("ping", "{}").hasStatus(http.StatusUnauthorized)
	second.session()
	admin.do("POST grants/ci/revoke", "", 200)
	second.request("ping", "{}").hasStatus(http.StatusUnauthorized)
	admin.do("POST grants/nobody/revoke", "", 404)
}

func TestAdminDecidesApprovals(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: adminTable, policy: denyExcept(`"echo": {"action": "require_approval"}`)})
	alice, admin := g.as("alice").session(), g.adminAs("admin")
	ask := func(arguments string) (id string, result func() answer) {
		result = background(t, func() answer { return alice.call("echo", arguments) })
		eventually(t, "the call waits", func() bool { return len(admin.ids("GET approvals")) == 1 })
		return admin.ids("GET approvals")[0], result
	}
	id, result := ask("{\"n\":9007199254740993,\"s\":\"a\u202eb\"}")
	admin.do("GET approvals", "", 200, `"n":9007199254740993`, `\"n\": 9007199254740993`, `a\\u{202E}b`)
	admin.do("GET approvals/count", "", 200, `{"pending":1}`)
	admin.do("POST approvals/"+id+"/deny", `{"note":"`+strings.Repeat("x", 2001)+`"}`, 400, "at most 2000")
	admin.do("POST approvals/"+id+"/deny", `{"note":"Not today."}`, 200)
	result().denied("approval_denied", "Not today.")
	id, result = ask("{}")
	admin.do("POST approvals/"+id+"/approve", "", 200)
	result().allowed()
	admin.do("POST approvals/"+id+"/approve", "", 409)
	g.awaitAdminAct("approval.approve", "admin token")
}

func TestAdminExplainsToolsAndCalls(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: adminTable, policy: `{"version": "1", "default": "deny", "hide": ["e"], "tools": {
		"a": {}, "b": {"rate_limit": "1/hour", "deny_if": [{"conditions": [{"path": "args.n", "op": "eq", "value": 9007199254740993}]}]},
		"c": {"action": "require_approval"}}}`})
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"a"},{"name":"b"},{"name":"c"},{"name":"d"},{"name":"e"}]}`)
	reader := g.adminAs("admin-read-only")
	reader.do("GET upstreams/sandbox", "", 200, `"allow","rule":"/tools/a","line":2`, `"conditional","rule":"/tools/b"`,
		`"require_approval","rule":"/tools/c/action"`, `"deny","rule":"/default"`, `"hidden","rule":"/hide/0"`)
	for range 2 {
		reader.do("POST playground", `{"grant":"alice","tool":"b","arguments":{"n":9007199254740992}}`, 200, `"verdict":"allow"`)
	}
	reader.do("POST playground", `{"grant":"alice","tool":"b","arguments":"{\"n\": 9007199254740993}"}`, 200, `"verdict":"deny"`, "argument_denied")
	reader.do("POST playground", `{"grant":"alice","tool":"c"}`, 200, `"verdict":"ask"`)
	reader.do("POST playground", `{"grant":"alice","tool":"a","arguments":[]}`, 400)
	g.forwarded(0)
	equal(t, "records", len(reader.ids("GET decisions"))+len(reader.ids("GET approvals")), 0)
}
