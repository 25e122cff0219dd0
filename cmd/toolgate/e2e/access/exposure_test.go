package access_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestTheLogHasTheAddressThatATrustedProxySaw(t *testing.T) {
	t.Parallel()
	for proxies, want := range map[string]string{
		`[]`:                            `"client":"127.0.0.1:`,
		`["192.0.2.1"]`:                 `"client":"127.0.0.1:`,
		`["127.0.0.0/8"]`:               `"client":"192.0.2.1"`,
		`["127.0.0.1", "192.0.2.0/24"]`: `"client":"198.51.100.7"`,
	} {
		g := harness.Serve(t, harness.Setup{Top: "trusted_proxies = " + proxies})
		g.As("alice").With("X-Forwarded-For", "203.0.113.9, 198.51.100.7:4000, 192.0.2.1").Call("run", `{}`).Allowed()
		assert.Contains(t, g.Run("audit", "export").Exits(0).Stdout, want)
	}
	harness.Prepare(t, harness.Setup{Top: `trusted_proxies = ["proxy"]`}).Run("check").Exits(1, "gateway.toml:2:", "10.0.0.0/8")
}

func TestSilentConnectionsMakeRoomForAgents(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[bounds]\nconnections = 8\nread_timeout = \"10m\""})
	running := harness.Background(t, func() harness.Answer { return g.As("alice").Call("run", `{"hold":true}`) })
	g.Upstream.AwaitCalls(t, 1)
	var silent []net.Conn
	for range 80 {
		conn, err := net.Dial("tcp", "127.0.0.1:"+g.Port())
		assert.Must(t, err)
		defer conn.Close()
		silent = append(silent, conn)
	}
	g.As("bob").Call("run", `{}`).Allowed()
	for _, conn := range silent[:72] {
		assert.Must(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
		_, err := conn.Read(make([]byte, 1))
		assert.Equal(t, "what an old silent connection reads", err, io.EOF)
	}
	g.Upstream.Release(t)
	running().Allowed()
}

func TestBadTokensLeaveOneRecordBehind(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	stranger := g.WithToken("guess")
	for i := range 500 {
		stranger.With("Authorization", "Bearer "+strings.Repeat("x", 1+i)).Call("run", `{}`).HasStatus(401)
	}
	assert.Equal(t, "records", len(g.Decisions()), 1)
	assert.Lacks(t, g.Stored(), "xxxx", "level=")
	g.As("alice").Call("run", `{}`).Allowed()
}
