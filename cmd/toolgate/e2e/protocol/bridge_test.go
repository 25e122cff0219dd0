package protocol_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

var eraQuestions = []string{"elicitation/create", "sampling/createMessage", "roots/list"}

func TestBridgeCarries(t *testing.T) {
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{})
		for name, check := range map[string]func(*testing.T, harness.Pairing, *harness.Gateway, harness.EraClient){
			"progress and cancellation": bridgesCancellation,
			"logging":                   bridgesLogs,
			"input":                     bridgesInput,
			"what it does not know":     bridgesUnknowns,
			"parameter headers":         bridgesHeaders,
		} {
			t.Run(name, func(t *testing.T) {
				c := harness.NewEraClient(g, "alice", p.Client)
				c.T = t
				check(t, p, g, c)
			})
		}
	})
}

func bridgesCancellation(t *testing.T, p harness.Pairing, g *harness.Gateway, c harness.EraClient) {
	f := c.Do("slow", "progress hold")
	f.Expect("notifications/progress", `"progressToken":9007199254740993`, "slow")
	f.Cancel()
	harness.Eventually(t, "the server has stopped", func() bool { return harness.EraHeard(g, "stopped tools/call") != "" })
	if p.Server == harness.EraModern && p.Transport == "http" {
		assert.Equal(t, "notifications", harness.EraHeard(g, "notifications/cancelled"), "")
		return
	}
	calls := g.Upstream.Calls()
	harness.Eventually(t, "the server is told which call", func() bool {
		return strings.Contains(harness.EraHeard(g, "notifications/cancelled"), string(calls[len(calls)-1].ID))
	})
}

func bridgesLogs(t *testing.T, _ harness.Pairing, _ *harness.Gateway, c harness.EraClient) {
	assert.Contains(t, c.Logging("debug").Do("all", "log").Rest().Allowed().Body, `"debug"`, `"error"`)
	grave := c.Logging("warning").Do("grave", "log").Rest().Allowed().Body
	assert.Contains(t, grave, `"error"`)
	assert.Lacks(t, grave, `"debug"`)
	if c.Modern {
		assert.Lacks(t, c.Do("unasked", "log").Rest().Allowed().Body, "notifications/message")
	}
}

func bridgesInput(_ *testing.T, _ harness.Pairing, _ *harness.Gateway, c harness.EraClient) {
	token := c.Token
	if c.Modern {
		token = `"retry"`
	}
	for _, method := range eraQuestions {
		f := c.Converse("asker", method+" progress", method)
		f.Expect("notifications/progress", `"progressToken":`+token)
		f.Rest().Allowed(`{"from":"asker"}`)
	}
}

func bridgesUnknowns(t *testing.T, _ harness.Pairing, g *harness.Gateway, c harness.EraClient) {
	const members = `"content":[{"type":"hologram","depth":1.10}],"novel":[123456789012345678901234567890,-0]`
	const arguments = `"arguments":{"big":18446744073709551617,"result":{` + members + `}}`
	assert.Contains(t, c.Begin("tools/call", `"name":"do","future":0.10,`+arguments+`,`).Rest().Allowed().Body, members)
	assert.Contains(t, harness.EraHeard(g, "tools/call"), arguments, `"future":0.10`, `"example/trace":1e400`)
	assert.Contains(t, c.Begin("tools/list", "").Rest().Allowed().Body, `"novel":9007199254740993`)
}

func bridgesHeaders(t *testing.T, p harness.Pairing, g *harness.Gateway, c harness.EraClient) {
	call := func(region string) harness.Answer {
		sender := c
		sender.Client = c.With("Mcp-Param-Region", region).With("Mcp-Param-Stray", "x")
		return sender.Begin("tools/call", `"name":"do","arguments":{"region":"north"},`).Rest()
	}
	for _, wrong := range []string{"", "south"} {
		if c.Modern {
			call(wrong).HasStatus(http.StatusBadRequest, "Region")
		} else {
			call(wrong).Allowed()
		}
	}
	if c.Modern {
		call("north").Allowed()
	}
	want := ""
	if p.Server == harness.EraModern && p.Transport == "http" {
		want = "north"
	}
	calls := g.Upstream.Calls()
	header := calls[len(calls)-1].Header
	assert.Equal(t, "the rebuilt header", header.Get("Mcp-Param-Region"), want)
	assert.Equal(t, "a stray header", header.Get("Mcp-Param-Stray"), "")
}

func TestBridgeSubscriptions(t *testing.T) {
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{})
		c := harness.NewEraClient(g, "alice", p.Client)
		f := c.Subscribe()
		hearsChanges := func() {
			var heard string
			harness.Eventually(t, "the changes are heard", func() bool { // the streams open in their own time
				for c.Do("", "change").Rest().Allowed(); len(f.Messages) > 0; {
					heard += <-f.Messages
				}
				return strings.Contains(heard, "prompts/list_changed") && strings.Contains(heard, `"test://a"`) && strings.Contains(heard, "test://a/part")
			})
			assert.Lacks(t, heard, "test://another", "toolgate-")
			assert.Equal(t, "named by the client's id", strings.Contains(heard, `subscriptionId":1`), c.Modern)
		}
		hearsChanges()
		if p.Transport == "stdio" {
			c.Do("", "exit").Rest().Failed()
			for len(f.Messages) > 0 {
				<-f.Messages
			}
			hearsChanges()
		}
		if f.HangUp(); !c.Modern {
			c.Request("resources/unsubscribe", `{"uri":"test://a"}`).Allowed()
		}
		harness.Eventually(t, "the server's subscription has ended", func() bool {
			return harness.EraHeard(g, "resources/unsubscribe")+harness.EraHeard(g, "stopped subscriptions/listen") != ""
		})
	})
}

func TestBridgeLegacyRevisions(t *testing.T) {
	revisions := []string{"2024-11-05", "2025-03-26", "2025-06-18", harness.LegacyRevision}
	for _, server := range revisions {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(server+" by "+transport, func(t *testing.T) {
				t.Parallel()
				g := harness.Pairing{Server: server, Transport: transport}.Serve(t, harness.Setup{})
				for _, revision := range append([]string{harness.EraModern}, revisions...) {
					c := harness.NewEraClient(g, "alice", revision)
					assert.Contains(t, c.Hello, `"`+revision+`"`)
					c.Do(revision, "").Rest().Allowed(revision)
				}
				if transport == "http" {
					assert.Equal(t, "the server's revision", g.Upstream.Calls()[0].Header.Get("Mcp-Protocol-Version"), server)
				}
			})
		}
	}
}
