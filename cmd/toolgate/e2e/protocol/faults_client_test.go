package protocol_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestOverlappingCallsMayShareAnIDAndAProgressToken(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		g := harness.Serve(t, harness.Setup{OverHTTP: overHTTP})
		alice := g.As("alice").Session()
		var answers []func() harness.Answer
		for n := range 8 {
			answers = append(answers, harness.Background(t, func() harness.Answer {
				return alice.Request("tools/call", fmt.Sprintf(`{"name":"run","arguments":{"hold":true,"progress":%d},"_meta":{"progressToken":"same"}}`, n+1))
			}))
		}
		g.Upstream.AwaitCalls(t, len(answers))
		g.Upstream.Release(t)
		for n, wait := range answers {
			own := fmt.Sprintf(`"progress":%d`, n+1)
			a := wait().Allowed(own)
			a.Expect(len(a.Events) == 1, "one event", "", nil)
			assert.Contains(t, string(a.Events[0].Params), own, `"progressToken":"same"`)
			assert.Equal(t, "the id", string(a.ID), "1")
		}
	}
}

func TestHeldSessionOutlivesARestartAndAKill(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	alice := g.As("alice").Session()
	for _, end := range []func(){g.Stop, g.Kill} {
		stream := alice.Listen()
		alice.Call("run", `{}`).Allowed()
		end()
		stream()
		g.Start()
	}
	alice.Call("run", `{}`).Allowed()
	alice.With("Mcp-Session-Id", "x"+alice.Header.Get("Mcp-Session-Id")).Call("run", `{}`).HasStatus(http.StatusNotFound)
}

func TestSilentToolIsAnsweredWithAStream(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	finish := g.As("alice").Send(http.MethodPost, harness.CallOpening+`{"name":"run","arguments":{"hold":true}}}`)
	g.Upstream.Release(t) // only now that the headers have come
	a := finish().Allowed()
	assert.Equal(t, "Content-Type", a.Header.Get("Content-Type"), "text/event-stream")
	assert.Equal(t, "X-Accel-Buffering", a.Header.Get("X-Accel-Buffering"), "no")
}

func TestMegabytesOnOneLinePass(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		a := harness.Serve(t, harness.Setup{OverHTTP: overHTTP}).As("alice").Call("run", `{"size": 5000000}`)
		assert.Equal(t, "the result's length", len(a.Allowed().Text), 5000000)
	}
}

func TestAnyAcceptIsServedWithoutASession(t *testing.T) {
	t.Parallel()
	alice := harness.Serve(t, harness.Setup{}).As("alice")
	for accept, kind := range map[string]string{
		"": "application/json", "*/*": "application/json", "application/json": "application/json", "text/event-stream": "text/event-stream",
	} {
		assert.Equal(t, "the answer to "+accept, alice.With("Accept", accept).Call("run", `{}`).Allowed().Header.Get("Content-Type"), kind)
	}
	a := alice.With("Accept", "application/json").Request("tools/call", `{"name":"run","arguments":{"progress":1},"_meta":{"progressToken":1}}`)
	assert.Equal(t, "plain JSON despite progress", json.Valid([]byte(a.Allowed().Body)), true)
}

func TestPreflightNeedsAListedOriginButNoToken(t *testing.T) {
	t.Parallel()
	browser := harness.Serve(t, harness.Setup{Top: `origins = ["https://app.test"]`}).As("alice").With("Authorization", "").
		With("Access-Control-Request-Method", "POST").With("Access-Control-Request-Headers", "authorization,mcp-param-region")
	a := browser.With("Origin", "https://app.test").Send(http.MethodOptions, "")()
	assert.Equal(t, "the status class", a.Status/100, 2)
	assert.Equal(t, "the origin", a.Header.Get("Access-Control-Allow-Origin"), "https://app.test")
	assert.Contains(t, a.Header.Get("Access-Control-Allow-Headers"), "authorization", "mcp-param-region")
	a = browser.With("Origin", "https://other.test").Send(http.MethodOptions, "")().HasStatus(http.StatusForbidden)
	assert.Equal(t, "an unlisted origin", a.Header.Get("Access-Control-Allow-Origin"), "")
}

func TestWellKnownPathsAreAPlain404(t *testing.T) {
	t.Parallel()
	nobody := harness.Serve(t, harness.Setup{}).As("alice").With("Authorization", "")
	for _, name := range []string{"oauth-protected-resource", "oauth-protected-resource/mcp", "oauth-authorization-server", "openid-configuration"} {
		a := nobody.At("/.well-known/" + name).Get().HasStatus(http.StatusNotFound)
		assert.Equal(t, "a challenge", a.Header.Get("WWW-Authenticate"), "")
		assert.Lacks(t, a.Body, "jsonrpc")
	}
}
