package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const (
	givenToken   = "tok/en+0123456789"
	redactedMark = "[redacted]"
)

// giving is the keys that give an upstream givenToken.
func giving(overHTTP bool) string {
	if overHTTP {
		return `headers.Authorization = "Bearer ` + givenToken + `"`
	}
	return `env.GITHUB_TOKEN = "` + givenToken + `"`
}

func TestCredentialsInAChildsEnvironmentDoNotComeBack(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{upstream: `env.GITHUB_TOKEN = "${T}"
env.db_Password = "from a file, with its line end\n"
env.AUTHORIZATION = "Bearer 0123456789"
env.ALL_PROXY = "user:pw@127.0.0.1:1"
env.DATABASE_URL = "postgres://admin:pw-example-12345@db/x"
env.APIKEY = "made-up-apikey-01234"
env.GITHUB_PAT = "ghp_` + strings.Repeat("a1", 18) + `"
env.REGISTRY = "http://127.0.0.1:1/@scope"
env.SORT_KEY = "short"
env.MONKEY = "not a credential at all"
env.TOKEN_FILE = "/not/a/credential"`})
	g.env = []string{"T=" + givenToken, "HTTPS_PROXY=http://user:proxy%2Fpassword@127.0.0.1:1"}
	g.start()
	alice := g.as("alice")
	for name, want := range map[string]string{
		"GITHUB_TOKEN": redactedMark, "db_Password": redactedMark + "\n", "AUTHORIZATION": redactedMark,
		"HTTPS_PROXY": "http://user:" + redactedMark + "@127.0.0.1:1", "ALL_PROXY": redactedMark + "127.0.0.1:1",
		"DATABASE_URL": "postgres://admin:" + redactedMark + "@db/x", "APIKEY": redactedMark, "GITHUB_PAT": redactedMark, "REGISTRY": "http://127.0.0.1:1/@scope",
		"SORT_KEY": "short", "MONKEY": "not a credential at all", "TOKEN_FILE": "/not/a/credential",
	} {
		equal(t, name, alice.call("run", `{"getenv":"`+name+`"}`).allowed().text, want)
	}
	basic := base64.StdEncoding.EncodeToString([]byte("user:proxy/password"))
	equal(t, "other forms", alice.call("run", `{"a":"0123456789 proxy/password `+basic+`"}`).allowed().text, `{"a":"[redacted] [redacted] [redacted]"}`)
}

func TestACredentialIsRedactedInEverySpellingAndPlace(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		g := serve(t, setup{overHTTP: overHTTP, upstream: giving(overHTTP)})
		g.upstream.answerWith(t, "initialize", `{"protocolVersion":"`+legacyRevision+`","capabilities":{"tools":{}},"serverInfo":{"name":"`+givenToken+`"},"instructions":"use `+givenToken+`"}`)
		g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"run","description":"`+givenToken+`"}]}`)
		g.upstream.answerWith(t, "resources/read", `{"contents":[{"text":"`+givenToken+`"}]}`)
		alice := g.as("alice")
		for _, body := range []string{
			newEraClient(g, "alice", legacyRevision).hello, newEraClient(g, "alice", eraModern).hello,
			alice.request("tools/list", `{}`).body, alice.request("resources/read", `{"uri":"a:b"}`).body,
		} {
			contains(t, body, redactedMark)
			lacks(t, body, givenToken)
		}
		const result = `{"a":"\u0074ok\/en\u002B0123456789","b":"{\"t\":\"tok\\/en+0123456789\"}","tok/en+0123456789":1,"[redacted]":2,"n":9007199254740993}`
		a := alice.post(`{"jsonrpc":"2.0","id":"\u0074ok/en+0123456789","method":"tools/call","params":{"name":"run","arguments":{"result":` + result + `}}}`).allowed()
		equal(t, "the result", string(a.Result), `{"a":"[redacted]","b":"{\"t\":\"[redacted]\"}","[redacted]":1,"[redacted] (2)":2,"n":9007199254740993}`)
		equal(t, "the id", string(a.ID), `"\u0074ok/en+0123456789"`)
	}
}

func TestACredentialIsRedactedInTheGatewaysOwnErrors(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{upstream: giving(false), policy: denyExcept(`"run": {}`)})
	g.upstream.answerWith(t, "initialize", `{"protocolVersion":"`+givenToken+`"}`)
	for _, grant := range []string{"alice", "alice", "bob"} { // the second meets the back-off
		lacks(t, g.as(grant).call("run", `{}`).failed("did not start", redactedMark).body, givenToken)
	}
	lacks(t, g.as("alice").request(givenToken, `{}`).failed(redactedMark).body, givenToken)
}

func TestACredentialIsRedactedInNotificationsAndQuestions(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{upstream: giving(p.transport == "http")})
		alice := newEraClient(g, "alice", p.client).logging("error")
		flow := alice.do(givenToken, "progress log")
		flow.expect("notifications/progress", redactedMark, alice.token)
		flow.expect("notifications/message", redactedMark)
		lacks(t, flow.rest().allowed(redactedMark).body, givenToken)

		const ask = "elicitation/create"
		if flow = alice.do(givenToken, ask); alice.modern {
			flow = alice.begin("tools/call", eraSteps(givenToken, ask)+flow.question(ask, redactedMark))
		} else {
			alice.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"from":"me"}}`, flow.expect(ask, redactedMark).ID))
		}
		lacks(t, flow.rest().allowed(redactedMark, `"from"`).body, givenToken)
	})
}

func TestAnAgentCannotReadAnUpstreamsRequestState(t *testing.T) {
	t.Parallel()
	g := pairing{eraModern, eraModern, "stdio"}.serve(t, setup{upstream: giving(false)})
	const interim = `{"resultType":"input_required","requestState":"` + givenToken + `","inputRequests":{"key":{"method":"roots/list"}}}`
	alice, call := newEraClient(g, "alice", eraModern), `"name":"do","arguments":{"result":`+interim+`},`
	var asked struct{ RequestState string }
	must(t, json.Unmarshal(alice.begin("tools/call", call).rest().allowed().Result, &asked))
	for part := range strings.SplitSeq(asked.RequestState, ".") {
		decoded, err := base64.RawURLEncoding.DecodeString(part)
		must(t, err)
		lacks(t, string(decoded), givenToken)
	}
	alice.begin("tools/call", call+`"inputResponses":{"key":{}},"requestState":"`+asked.RequestState+`",`).rest().allowed()
	contains(t, g.upstream.calls()[1].Raw, `"inputResponses":{"key":{}},"requestState":"`+givenToken+`"`)
}

func TestAReplacedCredentialStaysRedacted(t *testing.T) {
	t.Parallel()
	const next = "the-token-that-follows"
	g := serve(t, setup{upstream: giving(false) + "\nisolation = \"shared\""})
	alice := g.as("alice")
	running := background(t, func() answer { return alice.call("run", `{"hold":true,"getenv":"GITHUB_TOKEN"}`) })
	g.upstream.awaitCalls(t, 1)
	legacy, modern := newEraClient(g, "bob", legacyRevision), newEraClient(g, "bob", eraModern)
	standing := legacy.listen()
	subscribed := modern.begin("subscriptions/listen", `"notifications":{"toolsListChanged":true},`)
	subscribed.expect("notifications/subscriptions/acknowledged")

	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), givenToken, next, 1)})
	eventually(t, "the new credential is in force", func() bool { return alice.call("run", `{"a":"`+next+`"}`).text == `{"a":"[redacted]"}` })
	alice.call("run", `{"send":[`+eraNotice("tools/list_changed", `{"why":"%s, %s"}`, givenToken, next)+`]}`).allowed()
	g.upstream.release(t)
	equal(t, "the call that began before", running().allowed().text, redactedMark)
	for raw := ""; !strings.Contains(raw, `"why"`); { // the reload announces a change too
		_, raw = subscribed.next()
		lacks(t, raw, givenToken, next)
	}
	g.stop()
	contains(t, standing().body, "[redacted], [redacted]")
}

func TestPinsSeeADefinitionBeforeItIsRedacted(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{upstream: giving(false) + "\npins = \"pins.json\""})
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"run","description":"`+givenToken+`","inputSchema":{"type":"object"}}]}`)
	g.run("pin", "--upstream", "sandbox").exits(0)
	g.start()
	contains(t, g.as("alice").request("tools/list", `{}`).allowed().body, `"description":"[redacted]"`)
	g.as("alice").call("run", `{}`).allowed()
}

func TestACredentialInAnUpstreamsURLIsRedacted(t *testing.T) {
	t.Parallel()
	server := upstream{t.TempDir()}.overHTTP(t)
	g := serve(t, setup{server: strings.Replace(server, "/mcp", "/mcp?v=0123456789abc&api_key=abc%2Fdef0123456789", 1)})
	equal(t, "the result", g.as("alice").call("run", `{"a":"abc%2Fdef0123456789 abc/def0123456789 0123456789abc"}`).allowed().text, `{"a":"[redacted] [redacted] 0123456789abc"}`)
}

func TestACredentialDoesNotComeBackThroughAnotherUpstream(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, tables: fmt.Sprintf("[upstreams.other]\n%s\nheaders.X-Api-Key = %q", upstream{t.TempDir()}.overHTTP(t), givenToken)})
	lacks(t, g.as("alice").call("run", `{"found":"`+givenToken+`"}`).allowed(redactedMark).body, givenToken)
}
