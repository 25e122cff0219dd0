package access_test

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

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestOAuthWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	for major, path := range map[string]string{"v1": "/mcp", "v2": "/mcp/sandbox/"} {
		t.Run(major, func(t *testing.T) {
			t.Parallel()
			node := harness.Need(t, "node")
			harness.Need(t, harness.NodePeers+"/node_modules/.bin/mcp-server-filesystem") // installed with the SDKs
			script, err := filepath.Abs(harness.NodePeers + "/oauth-client.js")
			assert.Must(t, err)
			g := harness.Serve(t, harness.Setup{Tables: "[oauth]\nenabled = true\naccess_lifetime = \"4s\""})
			g.Env = []string{"NODE_EXTRA_CA_CERTS=" + g.Path("data/ca.pem"), "TOOLGATE_TOKEN=" + g.Read("data/alice.token")}
			var seen struct {
				Before, Resource, Page, Authorized, Refreshed, Revoked string
				Exchanges                                              []string
				Rotated                                                bool
				ConsentAfterwards                                      int
			}
			g.RunProgram(node, script, major, g.URL+path, harness.Built(t, harness.Binary), "grant", "revoke", "alice").Decode(&seen)

			assert.Equal(t, "connecting without a token", seen.Before, "unauthorized")
			assert.Equal(t, "the resource", seen.Resource, g.URL+path)
			assert.Contains(t, seen.Page, "SDK &lt;b&gt;peer&lt;/b&gt;", "<strong>127.0.0.1:49152</strong>")
			assert.Equal(t, "the call after consent", seen.Authorized, "ok")
			assert.Equal(t, "the call after the access token expired", seen.Refreshed, "ok")
			assert.Equal(t, "the refresh token was rotated", seen.Rotated, true)
			assert.Equal(t, "the call after grant revoke", seen.Revoked, "unauthorized")
			assert.Equal(t, "consent after grant revoke", seen.ConsentAfterwards, http.StatusForbidden)
			assert.Contains(t, strings.Join(seen.Exchanges, " "), "authorization_code:ok refresh_token:ok", "refresh_token:invalid_grant")
			g.Forwarded(2)
			assert.Equal(t, "the grant on record", g.Decisions()[0].Grant, "alice")
			segments, err := filepath.Glob(g.Path("data/audit/*.jsonl"))
			assert.Must(t, err)
			assert.Equal(t, "segments of the audit log", len(segments), 1)
			log := harness.ReadFile(t, segments[0])
			assert.Contains(t, log, `"action":"oauth.consent","subject":"alice"`, "redirect to 127.0.0.1:49152")
			assert.Lacks(t, log+g.Log(), "toolgate_code", "toolgate_access", "toolgate_refresh", strings.TrimSpace(g.Read("data/alice.token")))
			g.As("bob").Session().Call("run", "{}").Allowed()
		})
	}
}

func TestOAuthIsOffUnlessConfigured(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	stranger := g.WithToken("").With("Authorization", "")
	for _, path := range []string{"/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server", "/oauth/authorize"} {
		stranger.At(path).Get().HasStatus(http.StatusNotFound)
	}
	assert.Equal(t, "the challenge", stranger.Get().Header.Get("WWW-Authenticate"), `Bearer realm="toolgate"`)

	config := g.Read("gateway.toml")
	g.Write(harness.Files{"gateway.toml": config + "[oauth]\npublic_url = \"https://gateway.example/mcp\"\nprivate_networks = [\"lan\"]"})
	g.Run("check").Exits(1, "is not an HTTPS origin", "is not a network", "oauth.enabled")

	g.Stop()
	g.Write(harness.Files{"gateway.toml": config + "[oauth]\nenabled = true\npublic_url = \"https://Gateway.example/\""})
	g.Start()
	assert.Equal(t, "the challenge", stranger.Get().Header.Get("WWW-Authenticate"),
		`Bearer realm="toolgate", resource_metadata="https://gateway.example/.well-known/oauth-protected-resource/mcp"`)
}

func TestOAuthConsentPageInChromium(t *testing.T) {
	chromium := harness.Need(t, "chromium")
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable + "[oauth]\nenabled = true"}) // openTab learns the certificate from the console
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "received ", r.URL.RawQuery) }))
	t.Cleanup(application.Close)
	const name = `<img id=planted src=x>`
	var registered struct {
		ID string `json:"client_id"`
	}
	registration := fmt.Sprintf(`{"client_name": %q, "redirect_uris": [%q]}`, name, application.URL)
	assert.Must(t, json.Unmarshal([]byte(g.WithToken("").At("/oauth/register").Post(registration).HasStatus(http.StatusCreated).Body), &registered))

	tab := openTab(t, chromium, g)
	tab.do(chromedp.Navigate(g.URL + "/oauth/authorize?response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("a", 43) + "&client_id=" + registered.ID))
	tab.shows(name)
	tab.hasNoPlantedElement()
	assert.Equal(t, "the style that sets the redirect host apart", tab.text(`getComputedStyle(document.querySelector("strong")).display`), "block")
	tab.do(chromedp.SendKeys(chromedp.CSS("#token"), strings.TrimSpace(g.Read("data/alice.token"))))
	ctx, cancel := context.WithTimeout(tab.ctx, harness.Patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS("button[value=allow]")))
	assert.Must(t, err)
	tab.shows("received code=toolgate_code")
}
