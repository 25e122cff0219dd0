package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/user"
	"strings"
	"testing"
)

const (
	runNeedsApproval = `"run": {"action": "require_approval"}, "other": {}`
	briefHold        = `hold = "50ms"`
	longHold         = `hold = "80s"`
)

// serveApprovals has these members of "tools", and these keys of [approvals].
func serveApprovals(t *testing.T, tools, keys string) (*gateway, client) {
	g := serve(t, setup{policy: denyExcept(tools), tables: "[approvals]\n" + keys})
	return g, g.as("alice")
}

type waitingCall struct {
	ID, Grant, Tool string
	Arguments       json.RawMessage
}

func (g *gateway) waitingCalls() (calls []waitingCall) {
	g.t.Helper()
	g.run("approval", "list", "--json").decode(&calls)
	return calls
}

// awaitWaiting returns the id of the one request, once there is one.
func (g *gateway) awaitWaiting() string {
	g.t.Helper()
	var calls []waitingCall
	eventually(g.t, "a call waits", func() bool { calls = g.waitingCalls(); return len(calls) > 0 })
	equal(g.t, "waiting calls", len(calls), 1)
	return calls[0].ID
}

func (g *gateway) approve(id string) {
	g.t.Helper()
	g.run("approval", "approve", id).exits(0)
}

// pending asserts approval_pending, and returns the request's id.
func (a answer) pending() string {
	a.t.Helper()
	var result struct {
		Meta map[string]struct {
			ID string `json:"approval_id"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(a.denied("approval_pending").Result, &result) // other members of _meta have other shapes
	id := result.Meta["toolgate/decision"].ID
	a.expect(id != "", "an approval_id", "", nil)
	return id
}

// heldCall returns once a call to run has waited long enough for a heartbeat. Its result reads the rest.
func (c eraClient) heldCall(arguments string) (finish func() answer) {
	meta := ""
	if c.modern {
		meta = fmt.Sprintf(`"%[1]sprotocolVersion":%[2]q,"%[1]sclientCapabilities":{}`, eraMeta, eraModern)
		c.client = c.with("Mcp-Method", "tools/call").with("Mcp-Name", "run")
	}
	return c.send(http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run","arguments":`+arguments+`,"_meta":{`+meta+`}}}`)
}

func eachClientEra(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range []string{legacyRevision, eraModern} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			test(t, revision)
		})
	}
}

func TestApprovalReleasesAHeldCallAndNamesWhoDecided(t *testing.T) {
	t.Parallel()
	eachClientEra(t, func(t *testing.T, revision string) {
		g, _ := serveApprovals(t, runNeedsApproval, longHold)
		call := newEraClient(g, "alice", revision).heldCall(`{"n":9007199254740993}`)
		id := g.awaitWaiting()
		g.forwarded(0)
		g.approve(id)
		contains(t, call().allowed(`{"n":9007199254740993}`).body, ": alive\n")
		g.forwarded(1)
		g.run("approval", "deny", id).exits(1, "not waiting")

		me, err := user.Current()
		must(t, err)
		eventually(t, "the log says who decided", func() bool {
			return strings.Contains(g.run("audit", "list", "--acts").stdout, "approval.approve")
		})
		g.run("audit", "list", "--acts").exits(0, id, me.Username)
	})
}

func TestApprovalIsJoinedByRepeatsAndUsedOnce(t *testing.T) {
	t.Parallel()
	eachClientEra(t, func(t *testing.T, revision string) {
		g, _ := serveApprovals(t, runNeedsApproval, briefHold)
		call := func() answer { // each from a new session
			return newEraClient(g, "alice", revision).begin("tools/call", `"name":"run","arguments":{"n":1},`).rest()
		}
		first := call()
		contains(t, strings.ToLower(first.text), "repeat", "same")
		equal(t, "the repeat's request", call().pending(), first.pending())
		g.approve(g.awaitWaiting())
		g.forwarded(0) // nobody is waiting
		call().allowed()
		equal(t, "the used request serves again", call().pending() == first.pending(), false)
		g.forwarded(1)
	})
}

func TestApprovalIsBoundToGrantToolAndExactArguments(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, `"run": {"action": "require_approval"}, "other": {"action": "require_approval"}`, briefHold)
	const approved = `{"n":9007199254740993}`
	id := alice.call("run", approved).pending()
	contains(t, string(g.waitingCalls()[0].Arguments), "9007199254740993")
	g.approve(id)
	g.as("bob").call("run", approved).pending()
	alice.call("other", approved).pending()
	for _, other := range []string{`{"n":9007199254740992}`, `{"n":"9007199254740993"}`, `{"n":9007199254740993,"force":true}`} {
		alice.call("run", other).pending()
	}
	g.forwarded(0)
	alice.call("run", `{ "n": 9007199254740993 }`).allowed(approved)
}

func TestApprovalRunsOneOfManyParallelCalls(t *testing.T) {
	t.Parallel()
	g, _ := serveApprovals(t, runNeedsApproval, longHold)
	alice := newEraClient(g, "alice", eraModern)
	var starting []func() func() answer
	for range 8 {
		starting = append(starting, background(t, func() func() answer { return alice.heldCall(`{}`) }))
	}
	var calls []func() answer
	for _, held := range starting {
		calls = append(calls, held())
	}
	g.approve(g.awaitWaiting())
	refused := 0
	for _, call := range calls {
		if a := call(); !a.ok() {
			a.denied("approval_denied", "identical")
			refused++
		}
	}
	equal(t, "calls refused", refused, len(calls)-1)
	g.forwarded(1)
}

func TestApprovalRunsOneOfManyParallelRetries(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, runNeedsApproval, briefHold)
	g.approve(alice.call("run", `{}`).pending())
	var retries []func() answer
	for range 16 {
		retries = append(retries, background(t, func() answer { return alice.call("run", `{}`) }))
	}
	for _, retry := range retries {
		a := retry()
		a.expect(a.ok() || strings.HasPrefix(a.decision.Code, "approval_"), "a result or a word on approval", "", nil)
	}
	g.forwarded(1)
}

func TestApprovalNeverRunsACallWhoseClientHasGone(t *testing.T) {
	t.Parallel()
	eachClientEra(t, func(t *testing.T, revision string) {
		for name, leave := range map[string]func(*eraFlow){"cancels": (*eraFlow).cancel, "hangs up": func(f *eraFlow) { f.hangUp() }} {
			t.Run(name, func(t *testing.T) {
				g, alice := serveApprovals(t, runNeedsApproval, `hold = "10m"`)
				call := newEraClient(g, "alice", revision).begin("tools/call", `"name":"run","arguments":{},`)
				id := g.awaitWaiting()
				leave(call)
				eventually(t, "the call has ended", func() bool { return len(g.decisions()) > 0 })
				g.approve(id)
				alice.call("other", `{}`).allowed()
				g.forwarded(1)
				alice.call("run", `{}`).allowed() // the approval is still unused
				g.forwarded(2)
			})
		}
	})
}

func TestApprovalYieldsToAPolicyThatChangedMeanwhile(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, runNeedsApproval, longHold)
	call := background(t, func() answer { return alice.call("run", `{}`) })
	id := g.awaitWaiting()
	g.write(files{"policy.json": denyExcept(`"run": {"action": "deny", "reason": "Frozen today."}, "secret": {}`)})
	eventually(t, "the new policy applies", func() bool { return alice.call("secret", `{}`).ok() })
	g.approve(id)
	call().denied("tool_denied", "Frozen today.")
	g.forwarded(1)
}

func TestApprovalDoesNotOutliveItsGrant(t *testing.T) {
	t.Parallel()
	g, _ := serveApprovals(t, runNeedsApproval, `hold = "3s"`)
	carol, _ := g.issue("create", "carol", "--upstream", "sandbox")
	call := background(t, func() answer { return carol.call("run", `{}`) })
	id := g.awaitWaiting()
	g.run("grant", "revoke", "carol").exits(0)
	g.run("approval", "approve", id) // at once, before the gateway has noticed
	equal(t, "the revoked grant's call succeeded", call().ok(), false)
	namesake, _ := g.issue("create", "carol", "--upstream", "sandbox")
	namesake.call("run", `{}`).pending()
	g.forwarded(0)
}

func TestApprovalRefusalCarriesTheNoteAndStands(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, runNeedsApproval, longHold)
	call := background(t, func() answer { return alice.call("run", `{}`) })
	g.run("approval", "deny", g.awaitWaiting(), "--note", "Use staging.").exits(0, "Denied run")
	call().denied("approval_denied", "Use staging.")
	alice.call("run", `{}`).denied("approval_denied", "Use staging.")
	g.run("approval", "list").exits(0, "No call is waiting")
	equal(t, "an empty list", g.run("approval", "list", "--json").stdout, "[]\n")
	g.run("approval", "approve", "nonsense").exits(1, "not waiting")
	g.forwarded(0)
}

func TestApprovalTakesQuotaOnlyOnRelease(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, `"run": {"rate_limit": "2/hour", "approve_if": [{"conditions": [{"path": "args.risky", "op": "exists", "value": true}]}]}`, longHold)
	first := background(t, func() answer { return alice.call("run", `{"risky":1}`) })
	g.approve(g.awaitWaiting())
	first().allowed()
	second := background(t, func() answer { return alice.call("run", `{"risky":2}`) })
	id := g.awaitWaiting()
	alice.call("run", `{}`).allowed() // takes the last of the quota
	g.approve(id)
	second().denied("rate_limited")
	g.forwarded(2)
}

func TestApprovalRequestsSurviveACrashAndAreCapped(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, runNeedsApproval, briefHold+"\nmax_pending = 2")
	id := alice.call("run", `{"n":1}`).pending()
	alice.call("run", `{"n":2}`).pending()
	g.kill()
	g.start()
	alice = g.as("alice")
	alice.call("run", `{"n":3}`).denied("capacity_reached")
	equal(t, "the request after the restart", alice.call("run", `{"n":1}`).pending(), id)
	g.as("bob").call("run", `{"n":3}`).pending()
	g.stop()
	g.approve(id)
	g.start()
	alice = g.as("alice")
	alice.call("run", `{"n":1}`).allowed()
	alice.call("run", `{"code":"`+strings.Repeat("x", 1<<20)+`"}`).denied("approval_denied", "1 MiB")
	alice.call("run", `{"n":3}`).pending()
}

func TestApprovalArgumentsAreErasedFromEveryFile(t *testing.T) {
	t.Parallel()
	const marker = "rm -rf /the/marker"
	arguments := `{"code":"` + strings.Repeat(marker+" ", 1000) + `"}`
	for name, test := range map[string]struct {
		expiry string
		end    func(g *gateway, id string)
	}{
		"used":    {"1h", func(g *gateway, id string) { g.approve(id); g.as("alice").call("run", arguments).allowed() }},
		"refused": {"1h", func(g *gateway, id string) { g.run("approval", "deny", id).exits(0) }},
		"expired": {"3s", func(*gateway, string) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, alice := serveApprovals(t, runNeedsApproval, fmt.Sprintf("%s\nexpiry = %q", briefHold, test.expiry))
			id := alice.call("run", arguments).pending()
			equal(t, "the search finds waiting arguments", strings.Contains(g.stored(), marker), true)
			test.end(g, id)
			eventually(t, "the arguments are gone", func() bool { return !strings.Contains(g.stored(), marker) })
			g.run("approval", "approve", id).exits(1, "not waiting")
		})
	}
}

func TestApprovalExpiresUnused(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, runNeedsApproval, briefHold+"\nexpiry = \"3s\"")
	id := alice.call("run", `{}`).pending()
	g.approve(id)
	alice.call("run", `{"later":true}`).pending()
	eventually(t, "a later request has expired", func() bool { return len(g.waitingCalls()) == 0 })
	equal(t, "the expired request serves again", alice.call("run", `{}`).pending() == id, false)
	g.forwarded(0)
}

func TestApprovalIsAskedForByAPlugin(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: ownRuleTable(t) + "[approvals]\n" + briefHold, policy: denyExcept(`"run": {"plugins": [{"use": "mine"}]}`)})
	id := g.as("alice").call("run", `{"code":"ask"}`).pending()
	g.run("approval", "list").exits(0, id, "a person must look at this")
	g.approve(id)
	g.as("alice").call("run", `{"code":"ask"}`).allowed()
}

func TestApprovalListShowsHiddenCharactersAndNoRedactedValue(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[approvals]\n" + briefHold,
		policy: `{"version": "1", "default": "deny", "redact": ["args.secrets"], "tools": {` + runNeedsApproval + `}}`})
	const hidden = "\u202e\u200b\u009b\U000e0041"
	g.as("alice").call("run", `{"code":"ls\n\u001b[2Krm","name":"a`+hidden+`","secrets":"hunter2"}`).pending()
	plain := g.run("approval", "list").exits(0, "alice", "      | ls\n      | \\u{001B}[2Krm\n", `"name": "a\u{202E}\u{200B}\u{009B}\u{E0041}"`)
	asJSON := g.run("approval", "list", "--json").exits(0, `"a\u202e\u200b\u009b\udb40\udc41"`)
	lacks(t, plain.stdout+asJSON.stdout, append(strings.Split(hidden, ""), "\x1b", "hunter2")...)
	equal(t, "a redacted value is on disk", strings.Contains(g.stored(), "hunter2"), false)
}

func TestApprovalWebhookIsSignedRetriedAndHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	const secret = "a-signing-secret-of-32-characters"
	notices, statuses := make(chan string, 8), make(chan int)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body fails the signature
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s", r.Header.Get("Toolgate-Timestamp"), body)
		equal(t, "signature", r.Header.Get("Toolgate-Signature"), fmt.Sprintf("v1=%x", mac.Sum(nil)))
		select {
		case status := <-statuses:
			w.WriteHeader(status)
			notices <- string(body)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(receiver.Close)
	g := prepare(t, setup{policy: denyExcept(runNeedsApproval),
		tables: consoleTable + "[approvals]\n" + briefHold + "\nwebhook_url = \"${HOOK}\"\nwebhook_secret = \"${HOOK_SECRET}\""})
	g.env = []string{"HOOK=" + receiver.URL + "/secret-path", "HOOK_SECRET=" + secret}
	g.start()

	id := g.as("alice").call("run", `{"code":"private"}`).pending() // while the receiver hangs
	g.as("alice").call("run", `{"code":"private"}`).pending()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		eventually(t, "the receiver is called", func() bool {
			select {
			case statuses <- status:
				return true
			default:
				return false
			}
		})
		notice := <-notices
		contains(t, notice, id, `"text":"`+"`alice` asks to call `run`", g.consoleURL()+"/#/approvals/"+id)
		lacks(t, notice, "private")
	}
	lacks(t, g.log(), "secret-path", secret)
}
