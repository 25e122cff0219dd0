package main

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestTheLogHasTheAddressThatATrustedProxySaw(t *testing.T) {
	t.Parallel()
	for proxies, want := range map[string]string{
		`[]`:                            `"client":"127.0.0.1:`,
		`["192.0.2.1"]`:                 `"client":"127.0.0.1:`,
		`["127.0.0.0/8"]`:               `"client":"192.0.2.1"`,
		`["127.0.0.1", "192.0.2.0/24"]`: `"client":"198.51.100.7"`,
	} {
		g := serve(t, setup{top: "trusted_proxies = " + proxies})
		g.as("alice").with("X-Forwarded-For", "203.0.113.9, 198.51.100.7:4000, 192.0.2.1").call("run", `{}`).allowed()
		contains(t, g.run("audit", "export").exits(0).stdout, want)
	}
	prepare(t, setup{top: `trusted_proxies = ["proxy"]`}).run("check").exits(1, "gateway.toml:2:", "10.0.0.0/8")
}

func TestSilentConnectionsMakeRoomForAgents(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[bounds]\nconnections = 8\nread_timeout = \"10m\""})
	running := background(t, func() answer { return g.as("alice").call("run", `{"hold":true}`) })
	g.upstream.awaitCalls(t, 1)
	var silent []net.Conn
	for range 80 {
		conn, err := net.Dial("tcp", "127.0.0.1:"+g.port())
		must(t, err)
		defer conn.Close()
		silent = append(silent, conn)
	}
	g.as("bob").call("run", `{}`).allowed()
	for _, conn := range silent[:72] {
		must(t, conn.SetReadDeadline(time.Now().Add(patience)))
		_, err := conn.Read(make([]byte, 1))
		equal(t, "what an old silent connection reads", err, io.EOF)
	}
	g.upstream.release(t)
	running().allowed()
}

func TestBadTokensLeaveOneRecordBehind(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	stranger := g.withToken("guess")
	for i := range 500 {
		stranger.with("Authorization", "Bearer "+strings.Repeat("x", 1+i)).call("run", `{}`).hasStatus(401)
	}
	equal(t, "records", len(g.decisions()), 1)
	lacks(t, g.stored(), "xxxx", "level=")
	g.as("alice").call("run", `{}`).allowed()
}
