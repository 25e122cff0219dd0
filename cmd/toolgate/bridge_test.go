package main

import (
	"net/http"
	"strings"
	"testing"
)

var eraQuestions = []string{"elicitation/create", "sampling/createMessage", "roots/list"}

func TestBridgeCarries(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{})
		for name, check := range map[string]func(*testing.T, pairing, *gateway, eraClient){
			"progress and cancellation": bridgesCancellation,
			"logging":                   bridgesLogs,
			"input":                     bridgesInput,
			"what it does not know":     bridgesUnknowns,
			"parameter headers":         bridgesHeaders,
		} {
			t.Run(name, func(t *testing.T) {
				c := newEraClient(g, "alice", p.client)
				c.t = t
				check(t, p, g, c)
			})
		}
	})
}

func bridgesCancellation(t *testing.T, p pairing, g *gateway, c eraClient) {
	f := c.do("slow", "progress hold")
	f.expect("notifications/progress", `"progressToken":9007199254740993`, "slow")
	f.cancel()
	eventually(t, "the server has stopped", func() bool { return eraHeard(g, "stopped tools/call") != "" })
	if p.server == eraModern && p.transport == "http" {
		equal(t, "notifications", eraHeard(g, "notifications/cancelled"), "")
		return
	}
	calls := g.upstream.calls()
	eventually(t, "the server is told which call", func() bool {
		return strings.Contains(eraHeard(g, "notifications/cancelled"), string(calls[len(calls)-1].ID))
	})
}

func bridgesLogs(t *testing.T, _ pairing, _ *gateway, c eraClient) {
	contains(t, c.logging("debug").do("all", "log").rest().allowed().body, `"debug"`, `"error"`)
	grave := c.logging("warning").do("grave", "log").rest().allowed().body
	contains(t, grave, `"error"`)
	lacks(t, grave, `"debug"`)
	if c.modern {
		lacks(t, c.do("unasked", "log").rest().allowed().body, "notifications/message")
	}
}

func bridgesInput(_ *testing.T, _ pairing, _ *gateway, c eraClient) {
	token := c.token
	if c.modern {
		token = `"retry"`
	}
	for _, method := range eraQuestions {
		f := c.converse("asker", method+" progress", method)
		f.expect("notifications/progress", `"progressToken":`+token)
		f.rest().allowed(`{"from":"asker"}`)
	}
}

func bridgesUnknowns(t *testing.T, _ pairing, g *gateway, c eraClient) {
	const members = `"content":[{"type":"hologram","depth":1.10}],"novel":[123456789012345678901234567890,-0]`
	const arguments = `"arguments":{"big":18446744073709551617,"result":{` + members + `}}`
	contains(t, c.begin("tools/call", `"name":"do","future":0.10,`+arguments+`,`).rest().allowed().body, members)
	contains(t, eraHeard(g, "tools/call"), arguments, `"future":0.10`, `"example/trace":1e400`)
	contains(t, c.begin("tools/list", "").rest().allowed().body, `"novel":9007199254740993`)
}

func bridgesHeaders(t *testing.T, p pairing, g *gateway, c eraClient) {
	call := func(region string) answer {
		sender := c
		sender.client = c.with("Mcp-Param-Region", region).with("Mcp-Param-Stray", "x")
		return sender.begin("tools/call", `"name":"do","arguments":{"region":"north"},`).rest()
	}
	for _, wrong := range []string{"", "south"} {
		if c.modern {
			call(wrong).hasStatus(http.StatusBadRequest, "Region")
		} else {
			call(wrong).allowed()
		}
	}
	if c.modern {
		call("north").allowed()
	}
	want := ""
	if p.server == eraModern && p.transport == "http" {
		want = "north"
	}
	calls := g.upstream.calls()
	header := calls[len(calls)-1].Header
	equal(t, "the rebuilt header", header.Get("Mcp-Param-Region"), want)
	equal(t, "a stray header", header.Get("Mcp-Param-Stray"), "")
}

func TestBridgeSubscriptions(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{})
		c := newEraClient(g, "alice", p.client)
		f := c.subscribe()
		hearsChanges := func() {
			var heard string
			eventually(t, "the changes are heard", func() bool { // the streams open in their own time
				for c.do("", "change").rest().allowed(); len(f.messages) > 0; {
					heard += <-f.messages
				}
				return strings.Contains(heard, "prompts/list_changed") && strings.Contains(heard, `"test://a"`) && strings.Contains(heard, "test://a/part")
			})
			lacks(t, heard, "test://another", "toolgate-")
			equal(t, "named by the client's id", strings.Contains(heard, `subscriptionId":1`), c.modern)
		}
		hearsChanges()
		if p.transport == "stdio" {
			c.do("", "exit").rest().failed()
			for len(f.messages) > 0 {
				<-f.messages
			}
			hearsChanges()
		}
		if f.hangUp(); !c.modern {
			c.request("resources/unsubscribe", `{"uri":"test://a"}`).allowed()
		}
		eventually(t, "the server's subscription has ended", func() bool {
			return eraHeard(g, "resources/unsubscribe")+eraHeard(g, "stopped subscriptions/listen") != ""
		})
	})
}

func TestBridgeLegacyRevisions(t *testing.T) {
	revisions := []string{"2024-11-05", "2025-03-26", "2025-06-18", legacyRevision}
	for _, server := range revisions {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(server+" by "+transport, func(t *testing.T) {
				t.Parallel()
				g := pairing{server: server, transport: transport}.serve(t, setup{})
				for _, revision := range append([]string{eraModern}, revisions...) {
					c := newEraClient(g, "alice", revision)
					contains(t, c.hello, `"`+revision+`"`)
					c.do(revision, "").rest().allowed(revision)
				}
				if transport == "http" {
					equal(t, "the server's revision", g.upstream.calls()[0].Header.Get("Mcp-Protocol-Version"), server)
				}
			})
		}
	}
}
