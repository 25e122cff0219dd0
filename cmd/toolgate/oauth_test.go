package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestOAuthWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	for major, path := range map[string]string{"v1": "/mcp", "v2": "/mcp/sandbox/"} {
		t.Run(major, func(t *testing.T) {
			t.Parallel()
			node := need(t, "node")
			need(t, nodePeers+"/node_modules/.bin/mcp-server-filesystem") // installed with the SDKs
			script, err := filepath.Abs(nodePeers + "/oauth-client.js")
			must(t, err)
			g := serve(t, setup{tables: "[oauth]\nenabled = true\naccess_lifetime = \"4s\""})
			g.env = []string{"NODE_EXTRA_CA_CERTS=" + g.path("data/ca.pem"), "TOOLGATE_TOKEN=" + g.read("data/alice.token")}
			var seen struct {
				Before, Resource, Page, Authorized, Refreshed, Revoked string
				Exchanges                                              []string
				Rotated                                                bool
				ConsentAfterwards                                      int
			}
			g.runProgram(node, script, major, g.url+path, built(t, binary), "grant", "revoke", "alice").decode(&seen)

			equal(t, "connecting without a token", seen.Before, "unauthorized")
			equal(t, "the resource", seen.Resource, g.url+path)
			contains(t, seen.Page, "SDK &lt;b&gt;peer&lt;/b&gt;", "<strong>127.0.0.1:49152</strong>")
			equal(t, "the call after consent", seen.Authorized, "ok")
			equal(t, "the call after the access token expired", seen.Refreshed, "ok")
			equal(t, "the refresh token was rotated", seen.Rotated, true)
			equal(t, "the call after grant revoke", seen.Revoked, "unauthorized")
			equal(t, "consent after grant revoke", seen.ConsentAfterwards, http.StatusForbidden)
			contains(t, strings.Join(seen.Exchanges, " "), "authorization_code:ok refresh_token:ok", "refresh_token:invalid_grant")
			g.forwarded(2)
			equal(t, "the grant on record", g.decisions()[0].Grant, "alice")
			segments, err := filepath.Glob(g.path("data/audit/*.jsonl"))
			must(t, err)
			equal(t, "segments of the audit log", len(segments), 1)
			log := readFile(t, segments[0])
			contains(t, log, `"action":"oauth.consent","subject":"alice"`, "redirect to 127.0.0.1:49152")
			lacks(t, log+g.log(), "toolgate_code", "toolgate_access", "toolgate_refresh", strings.TrimSpace(g.read("data/alice.token")))
			g.as("bob").session().call("run", "{}").allowed()
		})
	}
}

func TestOAuthIsOffUnlessConfigured(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	stranger := g.withToken("").with("Authorization", "")
	for _, path := range []string{"/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server", "/oauth/authorize"} {
		stranger.at(path).get().hasStatus(http.StatusNotFound)
	}
	equal(t, "the challenge", stranger.get().header.Get("WWW-Authenticate"), `Bearer realm="toolgate"`)

	config := g.read("gateway.toml")
	g.write(files{"gateway.toml": config + "[oauth]\npublic_url = \"https://gateway.example/mcp\"\nprivate_networks = [\"lan\"]"})
	g.run("check").exits(1, "is not an HTTPS origin", "is not a network", "oauth.enabled")

	g.stop()
	g.write(files{"gateway.toml": config + "[oauth]\nenabled = true\npublic_url = \"https://Gateway.example/\""})
	g.start()
	equal(t, "the challenge", stranger.get().header.Get("WWW-Authenticate"),
		`Bearer realm="toolgate", resource_metadata="https://gateway.example/.well-known/oauth-protected-resource/mcp"`)
}

func TestOAuthConsentPageInChromium(t *testing.T) {
	chromium := need(t, "chromium")
	g := serve(t, setup{tables: consoleTable + "[oauth]\nenabled = true"}) // openTab learns the certificate from the console
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "received ", r.URL.RawQuery) }))
	t.Cleanup(application.Close)
	const name = `<img id=planted src=x>`
	var registered struct {
		ID string `json:"client_id"`
	}
	registration := fmt.Sprintf(`{"client_name": %q, "redirect_uris": [%q]}`, name, application.URL)
	must(t, json.Unmarshal([]byte(g.withToken("").at("/oauth/register").post(registration).hasStatus(http.StatusCreated).body), &registered))

	tab := openTab(t, chromium, g)
	tab.do(chromedp.Navigate(g.url + "/oauth/authorize?response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("a", 43) + "&client_id=" + registered.ID))
	tab.shows(name)
	tab.hasNoPlantedElement()
	equal(t, "the style that sets the redirect host apart", tab.text(`getComputedStyle(document.querySelector("strong")).display`), "block")
	tab.do(chromedp.SendKeys(chromedp.CSS("#token"), strings.TrimSpace(g.read("data/alice.token"))))
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS("button[value=allow]")))
	must(t, err)
	tab.shows("received code=toolgate_code")
}
