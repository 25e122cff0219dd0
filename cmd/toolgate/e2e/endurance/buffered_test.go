package endurance_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// smallBudget gives a grant 4 MiB, of which its running requests may hold 2.
const smallBudget = "[bounds]\nbuffered = \"8MiB\"\nrequests_per_second = 0\n"

func filler(size int) string { return strings.Repeat("x", size) }

func TestARequestPastBufferedIsRefusedAndSmallOnesPass(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: smallBudget})
	alice, large := g.As("alice").Session(), `{"hold":true,"size":2000000,"a":"`+filler(2_000_000)+`"}`
	held := harness.Background(t, func() harness.Answer { return alice.Call("run", large) })
	g.Upstream.AwaitCalls(t, 1)
	refused := alice.Call("run", `{"a":"`+filler(200_000)+`"}`).HasStatus(http.StatusTooManyRequests, "bounds.buffered", "running requests")
	assert.Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	alice.Call("run", large[:len(large)-2]+filler(500_000)+`"}`).HasStatus(http.StatusTooManyRequests, "bounds.buffered")
	alice.Call("run", `{}`).Allowed()
	g.As("bob").Call("run", `{"a":"`+filler(1_500_000)+`"}`).Allowed()
	g.Upstream.Release(t)
	assert.Equal(t, "the size of the reply beside its request", len(held().Allowed().Text), 2_000_000)

	huge := `{"size":1,"a":"` + filler(5*mebibyte) + `"}`
	alice.Call("run", huge).HasStatus(http.StatusTooManyRequests, "larger than half of bounds.buffered")
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), `"8MiB"`, `"16MiB"`, 1)})
	harness.Eventually(t, "the reload has made room", func() bool { return alice.Call("run", huge).OK() })
}

func TestAStalledBodyIsRefusedWithoutWaitingForItsEnd(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: smallBudget + `read_timeout = "10m"`})
	alice := g.As("alice").Session()
	running := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold":true}`) })
	g.Upstream.AwaitCalls(t, 1)
	outcomes := newTally()
	stall(alice, http.MethodPost, mebibyte, 4*mebibyte, outcomes) // past the window, so it has been read
	for _, c := range []harness.Client{alice, alice.HTTP1()} {
		stall(c, http.MethodPost, 100_000, -1, outcomes)
		stall(c, http.MethodPost, 10_000, 100_000, outcomes)
	}
	harness.Eventually(t, "all four are refused", func() bool { return outcomes.reached(4, "429") })
	alice.Post(harness.EraNotice("cancelled", `{"requestId":1}`)).HasStatus(http.StatusAccepted)
	running().Failed("cancelled")
}

func TestUnreadRepliesFailOnlyTheirOwnGrantsLargeCalls(t *testing.T) {
	t.Parallel()
	for _, transport := range bulkTransports {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			g := serveBulk(t, transport, harness.Setup{Tables: smallBudget})
			alice, large := g.As("alice").With("Accept", "application/json"), resultOf(3*mebibyte)
			alice.Call("run", `{"size":5000000}`).Failed("larger than half of bounds.buffered")
			unread := unread(narrow(alice), large)
			alice.Call("run", `{"size":3000000}`).Failed("the request ran", "bounds.buffered")
			alice.Call("run", `{"size":10}`).Allowed()
			getsBulk(g.As("bob"), large, 3*mebibyte)
			unread.Body.Close()
			harness.Eventually(t, "the room is back", func() bool { return alice.Call("run", `{"size":4100000}`).OK() })
		})
	}
}

// Each round takes so much of the grant's share that a few which kept their room would fill it.
func TestQuestionsAndAnswersGiveTheirRoomBack(t *testing.T) {
	t.Parallel()
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{Tables: "[bounds]\nbuffered = \"1MiB\"\nrequests_per_second = 0"})
		alice := harness.NewEraClient(g, "alice", p.Client)
		for range 30 {
			alice.Converse(filler(20_000), "elicitation/create", "elicitation/create").Rest().Allowed(`"from"`)
		}
	})
}

func TestParkedCallsGiveTheirRoomBackWhenTheirTokenEnds(t *testing.T) {
	t.Parallel()
	g := serveBulk(t, "stdio", harness.Setup{Tables: smallBudget})
	call := bulkCall(`"ask":1,`, 1_500_000).modern()
	parks := func() bool {
		_, start, _ := bulk(modernCaller(g.As("alice")), call)
		return strings.Contains(start, "input_required")
	}
	assert.Equal(t, "two calls park", fmt.Sprint(parks(), parks()), "true false")
	g.Run("grant", "rotate", "alice").Exits(0)
	harness.Eventually(t, "a call with the new token parks", parks)
}
