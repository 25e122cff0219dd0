package main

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
)

const consoleTable = "[admin]\nlisten = \"127.0.0.1:0\"\n"

func (g *gateway) consoleURL() string { return strings.TrimSpace(g.read("data/admin-url")) }

// onConsole is the client, at a path of the admin listener.
func (g *gateway) onConsole(c client, path string) client {
	c.url = g.consoleURL() + path
	return c
}

func TestConsoleShowsADenialAndReleasesACallInChromium(t *testing.T) {
	chromium := need(t, "chromium")
	g := serve(t, setup{server: `builtin = "practice"`, tables: consoleTable + "[approvals]\n" + longHold, policy: denyExcept(
		`"sandbox_session": {"approve_if": [{"conditions": [{"path": "args.action", "op": "eq", "value": "destroy"}]}]}`)})
	const markup = `<img id=planted src=x onerror=alert(1)>`
	const name = markup + "\u202e"
	alice := g.as("alice")
	alice.call("sandbox_session", `{"action":"create","language":"python","name":"`+name+`"}`).allowed()

	tab := openTab(t, chromium, g)
	link := regexp.MustCompile(`https://\S+`).FindString(g.run("console").exits(0).stdout)
	tab.do(chromedp.Navigate(link))
	tab.open("#/decisions")
	tab.shows("sandbox_session")
	lacks(t, tab.text("location.href"), "signin")
	alice.call("format_disk"+markup, `{}`).denied("tool_denied")
	tab.shows("format_disk" + markup)
	tab.tabTo("format_disk" + markup)
	tab.do(chromedp.KeyEvent(kb.Enter))
	tab.shows(`"default": "deny"`) // the rule that decided it
	tab.hasNoPlantedElement()
	tab.do(chromedp.KeyEvent(kb.Escape))

	tab.open("#/approvals")
	destroy := background(t, func() answer { return alice.call("sandbox_session", `{"action":"destroy","name":"`+name+`"}`) })
	tab.shows(markup)
	contains(t, strings.ToUpper(tab.text("document.body.innerText")), "DESTROY", "202E")
	lacks(t, tab.text("document.body.innerText"), "\u202e")
	tab.hasNoPlantedElement()
	tab.tabTo("Approve")
	tab.do(chromedp.KeyEvent(kb.Enter))
	destroy().allowed("destroyed")

	pages := strings.Fields(tab.text(`[...document.querySelectorAll("nav a[href^='#/']")].map(a => a.hash).join(" ")`))
	if len(pages) < 6 {
		t.Errorf("the navigation has only %v", pages)
	}
	for _, page := range pages {
		tab.open(page)
		lacks(t, tab.text("document.body.innerText"), "could not be loaded")
		tab.hasNoPlantedElement()
	}

	g.write(files{"policy.json": "{"})
	tab.open("#/upstreams")
	tab.shows("no longer the policy in force")
	lacks(t, tab.text("document.body.innerText"), "Every call is denied")
}

// tab is a page in Chromium. Any error in its console, such as a violation of
// the content security policy, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, chromium string, g *gateway) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.WindowSize(1280, 900), chromedp.StartTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("ignore-certificate-errors-spki-list", g.consoleKeyHash()))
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
func (g *gateway) consoleKeyHash() string {
	request, err := http.NewRequestWithContext(g.t.Context(), http.MethodGet, g.consoleURL(), nil)
	must(g.t, err)
	response, err := g.withToken("").http.Do(request)
	must(g.t, err)
	defer response.Body.Close()
	hash := sha256.Sum256(response.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(hash[:])
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// text is the value of a JavaScript expression, as a string.
func (b tab) text(expression string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
	must(b.t, err)
	return text
}

func (b tab) shows(text string) {
	b.t.Helper()
	eventually(b.t, "the page shows "+text, func() bool { return strings.Contains(b.text("document.body.innerText"), text) })
}

// open follows a link of the navigation, and waits until its page has loaded.
func (b tab) open(page string) {
	b.t.Helper()
	link := fmt.Sprintf("nav a[href=%q]", page)
	b.do(chromedp.Click(chromedp.CSS(link)))
	eventually(b.t, page+" has loaded", func() bool {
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
	equal(b.t, "the element made from an agent's text", b.text(`document.getElementById("planted")`), "null")
}

func TestConsoleRefusesADecisionFromAnAgentOrAReader(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(runNeedsApproval), tables: consoleTable + "[approvals]\n" + briefHold})
	approve := "/api/v1/approvals/" + g.as("alice").call("run", `{}`).pending() + "/approve"
	g.onConsole(g.as("alice"), approve).post(`{}`).hasStatus(http.StatusUnauthorized)
	g.as("alice").at(approve).post(`{}`).hasStatus(http.StatusNotFound)
	g.onConsole(g.as("admin-read-only"), approve).post(`{}`).hasStatus(http.StatusForbidden)
	g.as("alice").call("run", `{}`).pending()
	g.onConsole(g.as("admin"), approve).post(`{}`).hasStatus(http.StatusOK)
	g.onConsole(g.as("admin"), approve).post(`{}`).hasStatus(http.StatusConflict)
	g.as("alice").call("run", `{}`).allowed()
	g.onConsole(g.as("admin"), "/api/v1/overview").get().hasStatus(http.StatusOK, `"allowed":1,"denied":0,"held":2,"buckets"`)
	eventually(t, "the log says who decided", func() bool { return strings.Contains(g.run("audit", "list", "--acts").stdout, "admin token") })
}

func TestMetricsHaveEachFamilyAndNoLabelFromAnAgent(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: consoleTable + ownRuleTable(t) + "[approvals]\n" + briefHold, policy: denyExcept(`"run": {"plugins": [{"use": "mine"}]}`)})
	alice, scraper := g.as("alice"), g.onConsole(g.as("admin"), "/metrics")
	g.onConsole(alice, "/metrics").get().hasStatus(http.StatusUnauthorized)
	g.onConsole(alice.with("Authorization", ""), "/metrics").get().hasStatus(http.StatusUnauthorized)
	alice.call("run", `{"code":"ls"}`).allowed()
	alice.call("run", `{"code":"ask"}`).pending()
	alice.call("invented", `{}`).denied("tool_denied")
	g.signal(syscall.SIGHUP)
	eventually(t, "a reload is counted", func() bool {
		return regexp.MustCompile(`(?m)^toolgate_reloads_total\{.*\} [1-9]`).MatchString(scraper.get().body)
	})
	before := scraper.get().hasStatus(http.StatusOK,
		`toolgate_decisions_total{code="tool_denied",decision="deny",upstream="sandbox"} 1`,
		"\ntoolgate_added_latency_seconds_count ",
		`toolgate_plugin_call_seconds_count{`, `plugin="mine"`,
		`toolgate_upstream_call_seconds_count{status="ok",upstream="sandbox"} 1`,
		`toolgate_upstream_connections{upstream="sandbox"} 1`,
		`toolgate_approvals_total{`, "\ntoolgate_approvals_pending 1\n",
		"\ntoolgate_last_reload_failed 0\n",
		"\ntoolgate_certificate_expiry_timestamp_seconds ").body

	for i := range 20 {
		g.as("bob").call(fmt.Sprint("invented_", i), `{}`).denied("tool_denied")
	}
	after := scraper.get().hasStatus(http.StatusOK, `{code="tool_denied",decision="deny",upstream="sandbox"} 21`).body
	equal(t, "series", strings.Count(after, "\ntoolgate_"), strings.Count(before, "\ntoolgate_"))
	lacks(t, after, "invented", "alice")
}
