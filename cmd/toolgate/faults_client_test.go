package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
)

func TestOverlappingCallsMayShareAnIDAndAProgressToken(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		g := serve(t, setup{overHTTP: overHTTP})
		alice := g.as("alice").session()
		var answers []func() answer
		for n := range 8 {
			answers = append(answers, background(t, func() answer {
				return alice.request("tools/call", fmt.Sprintf(`{"name":"run","arguments":{"hold":true,"progress":%d},"_meta":{"progressToken":"same"}}`, n+1))
			}))
		}
		g.upstream.awaitCalls(t, len(answers))
		g.upstream.release(t)
		for n, wait := range answers {
			own := fmt.Sprintf(`"progress":%d`, n+1)
			a := wait().allowed(own)
			a.expect(len(a.events) == 1, "one event", "", nil)
			contains(t, string(a.events[0].Params), own, `"progressToken":"same"`)
			equal(t, "the id", string(a.ID), "1")
		}
	}
}

func TestHeldSessionOutlivesARestartAndAKill(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	alice := g.as("alice").session()
	for _, end := range []func(){g.stop, g.kill} {
		stream := alice.listen()
		alice.call("run", `{}`).allowed()
		end()
		stream()
		g.start()
	}
	alice.call("run", `{}`).allowed()
	alice.with("Mcp-Session-Id", "x"+alice.header.Get("Mcp-Session-Id")).call("run", `{}`).hasStatus(http.StatusNotFound)
}

func TestSilentToolIsAnsweredWithAStream(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	finish := g.as("alice").send(http.MethodPost, callOpening+`{"name":"run","arguments":{"hold":true}}}`)
	g.upstream.release(t) // only now that the headers have come
	a := finish().allowed()
	equal(t, "Content-Type", a.header.Get("Content-Type"), "text/event-stream")
	equal(t, "X-Accel-Buffering", a.header.Get("X-Accel-Buffering"), "no")
}

func TestMegabytesOnOneLinePass(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		a := serve(t, setup{overHTTP: overHTTP}).as("alice").call("run", `{"size": 5000000}`)
		equal(t, "the result's length", len(a.allowed().text), 5000000)
	}
}

func TestAnyAcceptIsServedWithoutASession(t *testing.T) {
	t.Parallel()
	alice := serve(t, setup{}).as("alice")
	for accept, kind := range map[string]string{
		"": "application/json", "*/*": "application/json", "application/json": "application/json", "text/event-stream": "text/event-stream",
	} {
		equal(t, "the answer to "+accept, alice.with("Accept", accept).call("run", `{}`).allowed().header.Get("Content-Type"), kind)
	}
	a := alice.with("Accept", "application/json").request("tools/call", `{"name":"run","arguments":{"progress":1},"_meta":{"progressToken":1}}`)
	equal(t, "plain JSON despite progress", json.Valid([]byte(a.allowed().body)), true)
}

func TestPreflightNeedsAListedOriginButNoToken(t *testing.T) {
	t.Parallel()
	browser := serve(t, setup{top: `origins = ["https://app.test"]`}).as("alice").with("Authorization", "").
		with("Access-Control-Request-Method", "POST").with("Access-Control-Request-Headers", "authorization,mcp-param-region")
	a := browser.with("Origin", "https://app.test").send(http.MethodOptions, "")()
	equal(t, "the status class", a.status/100, 2)
	equal(t, "the origin", a.header.Get("Access-Control-Allow-Origin"), "https://app.test")
	contains(t, a.header.Get("Access-Control-Allow-Headers"), "authorization", "mcp-param-region")
	a = browser.with("Origin", "https://other.test").send(http.MethodOptions, "")().hasStatus(http.StatusForbidden)
	equal(t, "an unlisted origin", a.header.Get("Access-Control-Allow-Origin"), "")
}

func TestWellKnownPathsAreAPlain404(t *testing.T) {
	t.Parallel()
	nobody := serve(t, setup{}).as("alice").with("Authorization", "")
	for _, name := range []string{"oauth-protected-resource", "oauth-protected-resource/mcp", "oauth-authorization-server", "openid-configuration"} {
		a := nobody.at("/.well-known/" + name).get().hasStatus(http.StatusNotFound)
		equal(t, "a challenge", a.header.Get("WWW-Authenticate"), "")
		lacks(t, a.body, "jsonrpc")
	}
}
