package upstreams_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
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
	g := harness.Prepare(t, harness.Setup{Upstream: `env.GITHUB_TOKEN = "${T}"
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
	g.Env = []string{"T=" + givenToken, "HTTPS_PROXY=http://user:proxy%2Fpassword@127.0.0.1:1"}
	g.Start()
	alice := g.As("alice")
	for name, want := range map[string]string{
		"GITHUB_TOKEN": redactedMark, "db_Password": redactedMark + "\n", "AUTHORIZATION": redactedMark,
		"HTTPS_PROXY": "http://user:" + redactedMark + "@127.0.0.1:1", "ALL_PROXY": redactedMark + "127.0.0.1:1",
		"DATABASE_URL": "postgres://admin:" + redactedMark + "@db/x", "APIKEY": redactedMark, "GITHUB_PAT": redactedMark, "REGISTRY": "http://127.0.0.1:1/@scope",
		"SORT_KEY": "short", "MONKEY": "not a credential at all", "TOKEN_FILE": "/not/a/credential",
	} {
		assert.Equal(t, name, alice.Call("run", `{"getenv":"`+name+`"}`).Allowed().Text, want)
	}
	basic := base64.StdEncoding.EncodeToString([]byte("user:proxy/password"))
	assert.Equal(t, "other forms", alice.Call("run", `{"a":"0123456789 proxy/password `+basic+`"}`).Allowed().Text, `{"a":"[redacted] [redacted] [redacted]"}`)
}

func TestACredentialIsRedactedInEverySpellingAndPlace(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		g := harness.Serve(t, harness.Setup{OverHTTP: overHTTP, Upstream: giving(overHTTP)})
		g.Upstream.AnswerWith(t, "initialize", `{"protocolVersion":"`+harness.LegacyRevision+`","capabilities":{"tools":{}},"serverInfo":{"name":"`+givenToken+`"},"instructions":"use `+givenToken+`"}`)
		g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"run","description":"`+givenToken+`"}]}`)
		g.Upstream.AnswerWith(t, "resources/read", `{"contents":[{"text":"`+givenToken+`"}]}`)
		alice := g.As("alice")
		for _, body := range []string{
			harness.NewEraClient(g, "alice", harness.LegacyRevision).Hello, harness.NewEraClient(g, "alice", harness.EraModern).Hello,
			alice.Request("tools/list", `{}`).Body, alice.Request("resources/read", `{"uri":"a:b"}`).Body,
		} {
			assert.Contains(t, body, redactedMark)
			assert.Lacks(t, body, givenToken)
		}
		const result = `{"a":"\u0074ok\/en\u002B0123456789","b":"{\"t\":\"tok\\/en+0123456789\"}","tok/en+0123456789":1,"[redacted]":2,"n":9007199254740993}`
		a := alice.Post(`{"jsonrpc":"2.0","id":"\u0074ok/en+0123456789","method":"tools/call","params":{"name":"run","arguments":{"result":` + result + `}}}`).Allowed()
		assert.Equal(t, "the result", string(a.Result), `{"a":"[redacted]","b":"{\"t\":\"[redacted]\"}","[redacted]":1,"[redacted] (2)":2,"n":9007199254740993}`)
		assert.Equal(t, "the id", string(a.ID), `"\u0074ok/en+0123456789"`)
	}
}

func TestACredentialIsRedactedInTheGatewaysOwnErrors(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Upstream: giving(false), Policy: harness.DenyExcept(`"run": {}`)})
	g.Upstream.AnswerWith(t, "initialize", `{"protocolVersion":"`+givenToken+`"}`)
	for _, grant := range []string{"alice", "alice", "bob"} { // the second meets the back-off
		assert.Lacks(t, g.As(grant).Call("run", `{}`).Failed("did not start", redactedMark).Body, givenToken)
	}
	assert.Lacks(t, g.As("alice").Request(givenToken, `{}`).Failed(redactedMark).Body, givenToken)
}

func TestACredentialIsRedactedInNotificationsAndQuestions(t *testing.T) {
	t.Parallel()
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{Upstream: giving(p.Transport == "http")})
		alice := harness.NewEraClient(g, "alice", p.Client).Logging("error")
		flow := alice.Do(givenToken, "progress log")
		flow.Expect("notifications/progress", redactedMark, alice.Token)
		flow.Expect("notifications/message", redactedMark)
		assert.Lacks(t, flow.Rest().Allowed(redactedMark).Body, givenToken)

		const ask = "elicitation/create"
		if flow = alice.Do(givenToken, ask); alice.Modern {
			flow = alice.Begin("tools/call", harness.EraSteps(givenToken, ask)+flow.Question(ask, redactedMark))
		} else {
			alice.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"from":"me"}}`, flow.Expect(ask, redactedMark).ID))
		}
		assert.Lacks(t, flow.Rest().Allowed(redactedMark, `"from"`).Body, givenToken)
	})
}

func TestAnAgentCannotReadAnUpstreamsRequestState(t *testing.T) {
	t.Parallel()
	g := harness.Pairing{Client: harness.EraModern, Server: harness.EraModern, Transport: "stdio"}.Serve(t, harness.Setup{Upstream: giving(false)})
	const interim = `{"resultType":"input_required","requestState":"` + givenToken + `","inputRequests":{"key":{"method":"roots/list"}}}`
	alice, call := harness.NewEraClient(g, "alice", harness.EraModern), `"name":"do","arguments":{"result":`+interim+`},`
	var asked struct{ RequestState string }
	assert.Must(t, json.Unmarshal(alice.Begin("tools/call", call).Rest().Allowed().Result, &asked))
	for part := range strings.SplitSeq(asked.RequestState, ".") {
		decoded, err := base64.RawURLEncoding.DecodeString(part)
		assert.Must(t, err)
		assert.Lacks(t, string(decoded), givenToken)
	}
	alice.Begin("tools/call", call+`"inputResponses":{"key":{}},"requestState":"`+asked.RequestState+`",`).Rest().Allowed()
	assert.Contains(t, g.Upstream.Calls()[1].Raw, `"inputResponses":{"key":{}},"requestState":"`+givenToken+`"`)
}

func TestAReplacedCredentialStaysRedacted(t *testing.T) {
	t.Parallel()
	const next = "the-token-that-follows"
	g := harness.Serve(t, harness.Setup{Upstream: giving(false) + "\nisolation = \"shared\""})
	alice := g.As("alice")
	running := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold":true,"getenv":"GITHUB_TOKEN"}`) })
	g.Upstream.AwaitCalls(t, 1)
	legacy, modern := harness.NewEraClient(g, "bob", harness.LegacyRevision), harness.NewEraClient(g, "bob", harness.EraModern)
	standing := legacy.Listen()
	subscribed := modern.Begin("subscriptions/listen", `"notifications":{"toolsListChanged":true},`)
	subscribed.Expect("notifications/subscriptions/acknowledged")

	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), givenToken, next, 1)})
	harness.Eventually(t, "the new credential is in force", func() bool { return alice.Call("run", `{"a":"`+next+`"}`).Text == `{"a":"[redacted]"}` })
	alice.Call("run", `{"send":[`+harness.EraNotice("tools/list_changed", `{"why":"%s, %s"}`, givenToken, next)+`]}`).Allowed()
	g.Upstream.Release(t)
	assert.Equal(t, "the call that began before", running().Allowed().Text, redactedMark)
	for raw := ""; !strings.Contains(raw, `"why"`); { // the reload announces a change too
		_, raw = subscribed.Next()
		assert.Lacks(t, raw, givenToken, next)
	}
	g.Stop()
	assert.Contains(t, standing().Body, "[redacted], [redacted]")
}

func TestPinsSeeADefinitionBeforeItIsRedacted(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Upstream: giving(false) + "\npins = \"pins.json\""})
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"run","description":"`+givenToken+`","inputSchema":{"type":"object"}}]}`)
	g.Run("pin", "--upstream", "sandbox").Exits(0)
	g.Start()
	assert.Contains(t, g.As("alice").Request("tools/list", `{}`).Allowed().Body, `"description":"[redacted]"`)
	g.As("alice").Call("run", `{}`).Allowed()
}

func TestACredentialInAnUpstreamsURLIsRedacted(t *testing.T) {
	t.Parallel()
	server := harness.Upstream{Dir: t.TempDir()}.OverHTTP(t)
	g := harness.Serve(t, harness.Setup{Server: strings.Replace(server, "/mcp", "/mcp?v=0123456789abc&api_key=abc%2Fdef0123456789", 1)})
	assert.Equal(t, "the result", g.As("alice").Call("run", `{"a":"abc%2Fdef0123456789 abc/def0123456789 0123456789abc"}`).Allowed().Text, `{"a":"[redacted] [redacted] 0123456789abc"}`)
}

func TestACredentialDoesNotComeBackThroughAnotherUpstream(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Tables: fmt.Sprintf("[upstreams.other]\n%s\nheaders.X-Api-Key = %q", harness.Upstream{Dir: t.TempDir()}.OverHTTP(t), givenToken)})
	assert.Lacks(t, g.As("alice").Call("run", `{"found":"`+givenToken+`"}`).Allowed(redactedMark).Body, givenToken)
}
