package policy_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/user"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// serveApprovals has these members of "tools", and these keys of [approvals].
func serveApprovals(t *testing.T, tools, keys string) (*harness.Gateway, harness.Client) {
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(tools), Tables: "[approvals]\n" + keys})
	return g, g.As("alice")
}

// heldCall returns once a call to run has waited long enough for a heartbeat. Its result reads the rest.
func heldCall(c harness.EraClient, arguments string) (finish func() harness.Answer) {
	meta := ""
	if c.Modern {
		meta = fmt.Sprintf(`"%[1]sprotocolVersion":%[2]q,"%[1]sclientCapabilities":{}`, harness.EraMeta, harness.EraModern)
		c.Client = c.With("Mcp-Method", "tools/call").With("Mcp-Name", "run")
	}
	return c.Send(http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run","arguments":`+arguments+`,"_meta":{`+meta+`}}}`)
}

func TestApprovalReleasesAHeldCallAndNamesWhoDecided(t *testing.T) {
	t.Parallel()
	harness.EachClientEra(t, func(t *testing.T, revision string) {
		g, _ := serveApprovals(t, harness.RunNeedsApproval, harness.LongHold)
		call := heldCall(harness.NewEraClient(g, "alice", revision), `{"n":9007199254740993}`)
		id := g.AwaitWaiting()
		g.Forwarded(0)
		g.Approve(id)
		assert.Contains(t, call().Allowed(`{"n":9007199254740993}`).Body, ": alive\n")
		g.Forwarded(1)
		g.Run("approval", "deny", id).Exits(1, "not waiting")

		me, err := user.Current()
		assert.Must(t, err)
		harness.Eventually(t, "the log says who decided", func() bool {
			return strings.Contains(g.Run("audit", "list", "--acts").Stdout, "approval.approve")
		})
		g.Run("audit", "list", "--acts").Exits(0, id, me.Username)
	})
}

func TestApprovalIsJoinedByRepeatsAndUsedOnce(t *testing.T) {
	t.Parallel()
	harness.EachClientEra(t, func(t *testing.T, revision string) {
		g, _ := serveApprovals(t, harness.RunNeedsApproval, harness.BriefHold)
		call := func() harness.Answer { // each from a new session
			return harness.NewEraClient(g, "alice", revision).Begin("tools/call", `"name":"run","arguments":{"n":1},`).Rest()
		}
		first := call()
		assert.Contains(t, strings.ToLower(first.Text), "repeat", "same")
		assert.Equal(t, "the repeat's request", call().Pending(), first.Pending())
		g.Approve(g.AwaitWaiting())
		g.Forwarded(0) // nobody is waiting
		call().Allowed()
		assert.Equal(t, "the used request serves again", call().Pending() == first.Pending(), false)
		g.Forwarded(1)
	})
}

func TestApprovalIsBoundToGrantToolAndExactArguments(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, `"run": {"action": "require_approval"}, "other": {"action": "require_approval"}`, harness.BriefHold)
	const approved = `{"n":9007199254740993}`
	id := alice.Call("run", approved).Pending()
	assert.Contains(t, string(g.WaitingCalls()[0].Arguments), "9007199254740993")
	g.Approve(id)
	g.As("bob").Call("run", approved).Pending()
	alice.Call("other", approved).Pending()
	for _, other := range []string{`{"n":9007199254740992}`, `{"n":"9007199254740993"}`, `{"n":9007199254740993,"force":true}`} {
		alice.Call("run", other).Pending()
	}
	g.Forwarded(0)
	alice.Call("run", `{ "n": 9007199254740993 }`).Allowed(approved)
}

func TestApprovalRunsOneOfManyParallelCalls(t *testing.T) {
	t.Parallel()
	g, _ := serveApprovals(t, harness.RunNeedsApproval, harness.LongHold)
	alice := harness.NewEraClient(g, "alice", harness.EraModern)
	var starting []func() func() harness.Answer
	for range 8 {
		starting = append(starting, harness.Background(t, func() func() harness.Answer { return heldCall(alice, `{}`) }))
	}
	var calls []func() harness.Answer
	for _, held := range starting {
		calls = append(calls, held())
	}
	g.Approve(g.AwaitWaiting())
	refused := 0
	for _, call := range calls {
		if a := call(); !a.OK() {
			a.Denied("approval_denied", "identical")
			refused++
		}
	}
	assert.Equal(t, "calls refused", refused, len(calls)-1)
	g.Forwarded(1)
}

func TestApprovalRunsOneOfManyParallelRetries(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, harness.RunNeedsApproval, harness.BriefHold)
	g.Approve(alice.Call("run", `{}`).Pending())
	var retries []func() harness.Answer
	for range 16 {
		retries = append(retries, harness.Background(t, func() harness.Answer { return alice.Call("run", `{}`) }))
	}
	for _, retry := range retries {
		a := retry()
		a.Expect(a.OK() || strings.HasPrefix(a.Decision.Code, "approval_"), "a result or a word on approval", "", nil)
	}
	g.Forwarded(1)
}

func TestApprovalNeverRunsACallWhoseClientHasGone(t *testing.T) {
	t.Parallel()
	harness.EachClientEra(t, func(t *testing.T, revision string) {
		for name, leave := range map[string]func(*harness.EraFlow){"cancels": (*harness.EraFlow).Cancel, "hangs up": func(f *harness.EraFlow) { f.HangUp() }} {
			t.Run(name, func(t *testing.T) {
				g, alice := serveApprovals(t, harness.RunNeedsApproval, `hold = "10m"`)
				call := harness.NewEraClient(g, "alice", revision).Begin("tools/call", `"name":"run","arguments":{},`)
				id := g.AwaitWaiting()
				leave(call)
				harness.Eventually(t, "the call has ended", func() bool { return len(g.Decisions()) > 0 })
				g.Approve(id)
				alice.Call("other", `{}`).Allowed()
				g.Forwarded(1)
				alice.Call("run", `{}`).Allowed() // the approval is still unused
				g.Forwarded(2)
			})
		}
	})
}

func TestApprovalYieldsToAPolicyThatChangedMeanwhile(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, harness.RunNeedsApproval, harness.LongHold)
	call := harness.Background(t, func() harness.Answer { return alice.Call("run", `{}`) })
	id := g.AwaitWaiting()
	g.Write(harness.Files{"policy.json": harness.DenyExcept(`"run": {"action": "deny", "reason": "Frozen today."}, "secret": {}`)})
	harness.Eventually(t, "the new policy applies", func() bool { return alice.Call("secret", `{}`).OK() })
	g.Approve(id)
	call().Denied("tool_denied", "Frozen today.")
	g.Forwarded(1)
}

func TestApprovalDoesNotOutliveItsGrant(t *testing.T) {
	t.Parallel()
	g, _ := serveApprovals(t, harness.RunNeedsApproval, `hold = "3s"`)
	carol, _ := g.Issue("create", "carol", "--upstream", "sandbox")
	call := harness.Background(t, func() harness.Answer { return carol.Call("run", `{}`) })
	id := g.AwaitWaiting()
	g.Run("grant", "revoke", "carol").Exits(0)
	g.Run("approval", "approve", id) // at once, before the gateway has noticed
	assert.Equal(t, "the revoked grant's call succeeded", call().OK(), false)
	namesake, _ := g.Issue("create", "carol", "--upstream", "sandbox")
	namesake.Call("run", `{}`).Pending()
	g.Forwarded(0)
}

func TestApprovalRefusalCarriesTheNoteAndStands(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, harness.RunNeedsApproval, harness.LongHold)
	call := harness.Background(t, func() harness.Answer { return alice.Call("run", `{}`) })
	g.Run("approval", "deny", g.AwaitWaiting(), "--note", "Use staging.").Exits(0, "Denied run")
	call().Denied("approval_denied", "Use staging.")
	alice.Call("run", `{}`).Denied("approval_denied", "Use staging.")
	g.Run("approval", "list").Exits(0, "No call is waiting")
	assert.Equal(t, "an empty list", g.Run("approval", "list", "--json").Stdout, "[]\n")
	g.Run("approval", "approve", "nonsense").Exits(1, "not waiting")
	g.Forwarded(0)
}

func TestApprovalTakesQuotaOnlyOnRelease(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, `"run": {"rate_limit": "2/hour", "approve_if": [{"conditions": [{"path": "args.risky", "op": "exists", "value": true}]}]}`, harness.LongHold)
	first := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"risky":1}`) })
	g.Approve(g.AwaitWaiting())
	first().Allowed()
	second := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"risky":2}`) })
	id := g.AwaitWaiting()
	alice.Call("run", `{}`).Allowed() // takes the last of the quota
	g.Approve(id)
	second().Denied("rate_limited")
	g.Forwarded(2)
}

func TestApprovalRequestsSurviveACrashAndAreCapped(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, harness.RunNeedsApproval, harness.BriefHold+"\nmax_pending = 2")
	id := alice.Call("run", `{"n":1}`).Pending()
	alice.Call("run", `{"n":2}`).Pending()
	g.Kill()
	g.Start()
	alice = g.As("alice")
	alice.Call("run", `{"n":3}`).Denied("capacity_reached")
	assert.Equal(t, "the request after the restart", alice.Call("run", `{"n":1}`).Pending(), id)
	g.As("bob").Call("run", `{"n":3}`).Pending()
	g.Stop()
	g.Approve(id)
	g.Start()
	alice = g.As("alice")
	alice.Call("run", `{"n":1}`).Allowed()
	alice.Call("run", `{"code":"`+strings.Repeat("x", 1<<20)+`"}`).Denied("approval_denied", "1 MiB")
	alice.Call("run", `{"n":3}`).Pending()
}

func TestApprovalArgumentsAreErasedFromEveryFile(t *testing.T) {
	t.Parallel()
	const marker = "rm -rf /the/marker"
	arguments := `{"code":"` + strings.Repeat(marker+" ", 1000) + `"}`
	for name, test := range map[string]struct {
		expiry string
		end    func(g *harness.Gateway, id string)
	}{
		"used":    {"1h", func(g *harness.Gateway, id string) { g.Approve(id); g.As("alice").Call("run", arguments).Allowed() }},
		"refused": {"1h", func(g *harness.Gateway, id string) { g.Run("approval", "deny", id).Exits(0) }},
		"expired": {"3s", func(*harness.Gateway, string) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, alice := serveApprovals(t, harness.RunNeedsApproval, fmt.Sprintf("%s\nexpiry = %q", harness.BriefHold, test.expiry))
			id := alice.Call("run", arguments).Pending()
			assert.Equal(t, "the search finds waiting arguments", strings.Contains(g.Stored(), marker), true)
			test.end(g, id)
			harness.Eventually(t, "the arguments are gone", func() bool { return !strings.Contains(g.Stored(), marker) })
			g.Run("approval", "approve", id).Exits(1, "not waiting")
		})
	}
}

func TestApprovalExpiresUnused(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, harness.RunNeedsApproval, harness.BriefHold+"\nexpiry = \"3s\"")
	id := alice.Call("run", `{}`).Pending()
	g.Approve(id)
	alice.Call("run", `{"later":true}`).Pending()
	harness.Eventually(t, "a later request has expired", func() bool { return len(g.WaitingCalls()) == 0 })
	assert.Equal(t, "the expired request serves again", alice.Call("run", `{}`).Pending() == id, false)
	g.Forwarded(0)
}

func TestApprovalIsAskedForByAPlugin(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.OwnRuleTable(t) + "[approvals]\n" + harness.BriefHold, Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "mine"}]}`)})
	id := g.As("alice").Call("run", `{"code":"ask"}`).Pending()
	g.Run("approval", "list").Exits(0, id, "a person must look at this")
	g.Approve(id)
	g.As("alice").Call("run", `{"code":"ask"}`).Allowed()
}

func TestApprovalListShowsHiddenCharactersAndNoRedactedValue(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[approvals]\n" + harness.BriefHold,
		Policy: `{"version": "1", "default": "deny", "redact": ["args.secrets"], "tools": {` + harness.RunNeedsApproval + `}}`})
	const hidden = "\u202e\u200b\u009b\U000e0041"
	g.As("alice").Call("run", `{"code":"ls\n\u001b[2Krm","name":"a`+hidden+`","secrets":"hunter2"}`).Pending()
	plain := g.Run("approval", "list").Exits(0, "alice", "      | ls\n      | \\u{001B}[2Krm\n", `"name": "a\u{202E}\u{200B}\u{009B}\u{E0041}"`)
	asJSON := g.Run("approval", "list", "--json").Exits(0, `"a\u202e\u200b\u009b\udb40\udc41"`)
	assert.Lacks(t, plain.Stdout+asJSON.Stdout, append(strings.Split(hidden, ""), "\x1b", "hunter2")...)
	assert.Equal(t, "a redacted value is on disk", strings.Contains(g.Stored(), "hunter2"), false)
}

func TestApprovalWebhookIsSignedRetriedAndHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	const secret = "a-signing-secret-of-32-characters"
	notices, statuses := make(chan string, 8), make(chan int)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body fails the signature
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s", r.Header.Get("Toolgate-Timestamp"), body)
		assert.Equal(t, "signature", r.Header.Get("Toolgate-Signature"), fmt.Sprintf("v1=%x", mac.Sum(nil)))
		select {
		case status := <-statuses:
			w.WriteHeader(status)
			notices <- string(body)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(receiver.Close)
	g := harness.Prepare(t, harness.Setup{Policy: harness.DenyExcept(harness.RunNeedsApproval),
		Tables: harness.AdminTable + "[approvals]\n" + harness.BriefHold + "\nwebhook_url = \"${HOOK}\"\nwebhook_secret = \"${HOOK_SECRET}\""})
	g.Env = []string{"HOOK=" + receiver.URL + "/secret-path", "HOOK_SECRET=" + secret}
	g.Start()

	id := g.As("alice").Call("run", `{"code":"private"}`).Pending() // while the receiver hangs
	g.As("alice").Call("run", `{"code":"private"}`).Pending()
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		harness.Eventually(t, "the receiver is called", func() bool {
			select {
			case statuses <- status:
				return true
			default:
				return false
			}
		})
		notice := <-notices
		assert.Contains(t, notice, id, `"text":"`+"`alice` asks to call `run`", g.ConsoleURL()+"/#/approvals/"+id)
		assert.Lacks(t, notice, "private")
	}
	assert.Lacks(t, g.Log(), "secret-path", secret)
}
