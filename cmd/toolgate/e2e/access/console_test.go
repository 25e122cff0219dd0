package access_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// onConsole is the client, at a path of the admin listener.
func onConsole(g *harness.Gateway, c harness.Client, path string) harness.Client {
	c.URL = g.ConsoleURL() + path
	return c
}

func TestConsoleShowsADenialAndReleasesACallInChromium(t *testing.T) {
	chromium := harness.Need(t, "chromium")
	g := harness.Serve(t, harness.Setup{Server: `builtin = "practice"`, Tables: harness.AdminTable + "[approvals]\n" + harness.LongHold, Policy: harness.DenyExcept(
		`"sandbox_session": {"approve_if": [{"conditions": [{"path": "args.action", "op": "eq", "value": "destroy"}]}]}`)})
	const markup = `<img id=planted src=x onerror=alert(1)>`
	const name = markup + "\u202e"
	alice := g.As("alice")
	alice.Call("sandbox_session", `{"action":"create","language":"python","name":"`+name+`"}`).Allowed()

	tab := openTab(t, chromium, g)
	link := regexp.MustCompile(`https://\S+`).FindString(g.Run("console").Exits(0).Stdout)
	tab.do(chromedp.Navigate(link))
	tab.open("#/decisions")
	tab.shows("sandbox_session")
	assert.Lacks(t, tab.text("location.href"), "signin")
	alice.Call("format_disk"+markup, `{}`).Denied("tool_denied")
	tab.shows("format_disk" + markup)
	tab.tabTo("format_disk" + markup)
	tab.do(chromedp.KeyEvent(kb.Enter))
	tab.shows(`"default": "deny"`) // the rule that decided it
	tab.hasNoPlantedElement()
	tab.do(chromedp.KeyEvent(kb.Escape))

	tab.open("#/approvals")
	destroy := harness.Background(t, func() harness.Answer { return alice.Call("sandbox_session", `{"action":"destroy","name":"`+name+`"}`) })
	tab.shows(markup)
	assert.Contains(t, strings.ToUpper(tab.text("document.body.innerText")), "DESTROY", "202E")
	assert.Lacks(t, tab.text("document.body.innerText"), "\u202e")
	tab.hasNoPlantedElement()
	tab.tabTo("Approve")
	tab.do(chromedp.KeyEvent(kb.Enter))
	destroy().Allowed("destroyed")

	pages := strings.Fields(tab.text(`[...document.querySelectorAll("nav a[href^='#/']")].map(a => a.hash).join(" ")`))
	if len(pages) < 6 {
		t.Errorf("the navigation has only %v", pages)
	}
	for _, page := range pages {
		tab.open(page)
		assert.Lacks(t, tab.text("document.body.innerText"), "could not be loaded")
		tab.hasNoPlantedElement()
	}

	g.Write(harness.Files{"policy.json": "{"})
	tab.open("#/upstreams")
	tab.shows("no longer the policy in force")
	assert.Lacks(t, tab.text("document.body.innerText"), "Every call is denied")
}

// tab is a page in Chromium. Any error in its console, such as a violation of
// the content security policy, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, chromium string, g *harness.Gateway) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900), chromedp.StartTimeout(harness.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("ignore-certificate-errors-spki-list", consoleKeyHash(g)))
	browser, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(browser)
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Type == chromedp.ConsoleError) {
				t.Errorf("the browser's console: %v", message)
			}
		}
	})
	t.Cleanup(func() { closeTab(); closeBrowser(); reading.Wait() })
	return tab{t, ctx}
}

// consoleKeyHash names the admin listener's key, once the gateway's CA has vouched for it.
func consoleKeyHash(g *harness.Gateway) string {
	request, err := http.NewRequestWithContext(g.T.Context(), http.MethodGet, g.ConsoleURL(), nil)
	assert.Must(g.T, err)
	response, err := g.WithToken("").HTTP.Do(request)
	assert.Must(g.T, err)
	defer response.Body.Close()
	hash := sha256.Sum256(response.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(hash[:])
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	assert.Must(b.t, chromedp.Do(ctx, steps...))
}

// text is the value of a JavaScript expression, as a string.
func (b tab) text(expression string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
	assert.Must(b.t, err)
	return text
}

func (b tab) shows(text string) {
	b.t.Helper()
	harness.Eventually(b.t, "the page shows "+text, func() bool { return strings.Contains(b.text("document.body.innerText"), text) })
}

// open follows a link of the navigation, and waits until its page has loaded.
func (b tab) open(page string) {
	b.t.Helper()
	link := fmt.Sprintf("nav a[href=%q]", page)
	b.do(chromedp.Click(chromedp.CSS(link)))
	harness.Eventually(b.t, page+" has loaded", func() bool {
		return b.text(fmt.Sprintf(`!!document.querySelector(%q) && !!document.querySelector("main h1") && !document.querySelector(".loading")`, link+"[aria-current]")) == "true"
	})
}

// tabTo presses Tab until the focus is on the button with this label.
func (b tab) tabTo(label string) {
	b.t.Helper()
	for range 40 {
		b.do(chromedp.KeyEvent(kb.Tab))
		if b.text(`document.activeElement.matches("button") && document.activeElement.innerText.trim()`) == label {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %q", label)
}

func (b tab) hasNoPlantedElement() {
	b.t.Helper()
	assert.Equal(b.t, "the element made from an agent's text", b.text(`document.getElementById("planted")`), "null")
}

func TestConsoleRefusesADecisionFromAnAgentOrAReader(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(harness.RunNeedsApproval), Tables: harness.AdminTable + "[approvals]\n" + harness.BriefHold})
	approve := "/api/v1/approvals/" + g.As("alice").Call("run", `{}`).Pending() + "/approve"
	onConsole(g, g.As("alice"), approve).Post(`{}`).HasStatus(http.StatusUnauthorized)
	g.As("alice").At(approve).Post(`{}`).HasStatus(http.StatusNotFound)
	onConsole(g, g.As("admin-read-only"), approve).Post(`{}`).HasStatus(http.StatusForbidden)
	g.As("alice").Call("run", `{}`).Pending()
	onConsole(g, g.As("admin"), approve).Post(`{}`).HasStatus(http.StatusOK)
	onConsole(g, g.As("admin"), approve).Post(`{}`).HasStatus(http.StatusConflict)
	g.As("alice").Call("run", `{}`).Allowed()
	onConsole(g, g.As("admin"), "/api/v1/overview").Get().HasStatus(http.StatusOK, `"allowed":1,"denied":0,"held":2,"buckets"`)
	harness.Eventually(t, "the log says who decided", func() bool { return strings.Contains(g.Run("audit", "list", "--acts").Stdout, "admin token") })
}

func TestMetricsHaveEachFamilyAndNoLabelFromAnAgent(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.AdminTable + harness.OwnRuleTable(t) + "[approvals]\n" + harness.BriefHold, Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "mine"}]}`)})
	alice, scraper := g.As("alice"), onConsole(g, g.As("admin"), "/metrics")
	onConsole(g, alice, "/metrics").Get().HasStatus(http.StatusUnauthorized)
	onConsole(g, alice.With("Authorization", ""), "/metrics").Get().HasStatus(http.StatusUnauthorized)
	alice.Call("run", `{"code":"ls"}`).Allowed()
	alice.Call("run", `{"code":"ask"}`).Pending()
	alice.Call("invented", `{}`).Denied("tool_denied")
	g.Signal(syscall.SIGHUP)
	harness.Eventually(t, "a reload is counted", func() bool {
		return regexp.MustCompile(`(?m)^toolgate_reloads_total\{.*\} [1-9]`).MatchString(scraper.Get().Body)
	})
	before := scraper.Get().HasStatus(http.StatusOK,
		`toolgate_decisions_total{code="tool_denied",decision="deny",upstream="sandbox"} 1`,
		"\ntoolgate_added_latency_seconds_count ",
		`toolgate_plugin_call_seconds_count{`, `plugin="mine"`,
		`toolgate_upstream_call_seconds_count{status="ok",upstream="sandbox"} 1`,
		`toolgate_upstream_connections{upstream="sandbox"} 1`,
		`toolgate_approvals_total{`, "\ntoolgate_approvals_pending 1\n",
		"\ntoolgate_last_reload_failed 0\n",
		"\ntoolgate_certificate_expiry_timestamp_seconds ").Body

	for i := range 20 {
		g.As("bob").Call(fmt.Sprint("invented_", i), `{}`).Denied("tool_denied")
	}
	after := scraper.Get().HasStatus(http.StatusOK, `{code="tool_denied",decision="deny",upstream="sandbox"} 21`).Body
	assert.Equal(t, "series", strings.Count(after, "\ntoolgate_"), strings.Count(before, "\ntoolgate_"))
	assert.Lacks(t, after, "invented", "alice")
}
