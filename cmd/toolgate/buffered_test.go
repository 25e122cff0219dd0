package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// smallBudget gives a grant 4 MiB, of which its running requests may hold 2.
const smallBudget = "[bounds]\nbuffered = \"8MiB\"\nrequests_per_second = 0\n"

func filler(size int) string { return strings.Repeat("x", size) }

func TestARequestPastBufferedIsRefusedAndSmallOnesPass(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: smallBudget})
	alice, large := g.as("alice").session(), `{"hold":true,"size":2000000,"a":"`+filler(2_000_000)+`"}`
	held := background(t, func() answer { return alice.call("run", large) })
	g.upstream.awaitCalls(t, 1)
	refused := alice.call("run", `{"a":"`+filler(200_000)+`"}`).hasStatus(http.StatusTooManyRequests, "bounds.buffered", "running requests")
	equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	alice.call("run", large[:len(large)-2]+filler(500_000)+`"}`).hasStatus(http.StatusTooManyRequests, "bounds.buffered")
	alice.call("run", `{}`).allowed()
	g.as("bob").call("run", `{"a":"`+filler(1_500_000)+`"}`).allowed()
	g.upstream.release(t)
	equal(t, "the size of the reply beside its request", len(held().allowed().text), 2_000_000)

	huge := `{"size":1,"a":"` + filler(5*mebibyte) + `"}`
	alice.call("run", huge).hasStatus(http.StatusTooManyRequests, "larger than half of bounds.buffered")
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), `"8MiB"`, `"16MiB"`, 1)})
	eventually(t, "the reload has made room", func() bool { return alice.call("run", huge).ok() })
}

func TestAStalledBodyIsRefusedWithoutWaitingForItsEnd(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: smallBudget + `read_timeout = "10m"`})
	alice := g.as("alice").session()
	running := background(t, func() answer { return alice.call("run", `{"hold":true}`) })
	g.upstream.awaitCalls(t, 1)
	outcomes := newTally()
	alice.stall(http.MethodPost, mebibyte, 4*mebibyte, outcomes) // past the window, so it has been read
	for _, c := range []client{alice, alice.http1()} {
		c.stall(http.MethodPost, 100_000, -1, outcomes)
		c.stall(http.MethodPost, 10_000, 100_000, outcomes)
	}
	eventually(t, "all four are refused", func() bool { return outcomes.reached(4, "429") })
	alice.post(eraNotice("cancelled", `{"requestId":1}`)).hasStatus(http.StatusAccepted)
	running().failed("cancelled")
}

func TestUnreadRepliesFailOnlyTheirOwnGrantsLargeCalls(t *testing.T) {
	t.Parallel()
	for _, transport := range bulkTransports {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			g := serveBulk(t, transport, setup{tables: smallBudget})
			alice, large := g.as("alice").with("Accept", "application/json"), resultOf(3*mebibyte)
			alice.call("run", `{"size":5000000}`).failed("larger than half of bounds.buffered")
			unread := alice.narrow().unread(large)
			alice.call("run", `{"size":3000000}`).failed("the request ran", "bounds.buffered")
			alice.call("run", `{"size":10}`).allowed()
			g.as("bob").getsBulk(large, 3*mebibyte)
			unread.Body.Close()
			eventually(t, "the room is back", func() bool { return alice.call("run", `{"size":4100000}`).ok() })
		})
	}
}

// Each round takes so much of the grant's share that a few which kept their room would fill it.
func TestQuestionsAndAnswersGiveTheirRoomBack(t *testing.T) {
	t.Parallel()
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{tables: "[bounds]\nbuffered = \"1MiB\"\nrequests_per_second = 0"})
		alice := newEraClient(g, "alice", p.client)
		for range 30 {
			alice.converse(filler(20_000), "elicitation/create", "elicitation/create").rest().allowed(`"from"`)
		}
	})
}

func TestParkedCallsGiveTheirRoomBackWhenTheirTokenEnds(t *testing.T) {
	t.Parallel()
	g := serveBulk(t, "stdio", setup{tables: smallBudget})
	call := bulkCall(`"ask":1,`, 1_500_000).modern()
	parks := func() bool {
		_, start, _ := g.as("alice").modernCaller().bulk(call)
		return strings.Contains(start, "input_required")
	}
	equal(t, "two calls park", fmt.Sprint(parks(), parks()), "true false")
	g.run("grant", "rotate", "alice").exits(0)
	eventually(t, "a call with the new token parks", parks)
}
