package protocol_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	mcpclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	relayHello = `{"jsonrpc":"2.0","id":"hello","method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}`
	relayModern = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	relayTools  = `{"tools":[{"name":"run","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`
)

func relayCall(id int, arguments, meta string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run","arguments":%s%s}}`, id, arguments, meta)
}

// rawRelay is a relay process, whose output goes to a file.
type rawRelay struct {
	g    *harness.Gateway
	in   io.WriteCloser
	wait func() error
}

func relayAsAlice(g *harness.Gateway) rawRelay {
	return startRelay(g, "--url", g.URL, "--token-file", "data/alice.token", "--ca-file", "data/ca.pem")
}

func startRelay(g *harness.Gateway, args ...string) rawRelay {
	program := harness.Built(g.T, harness.Binary)
	ctx, cancel := context.WithTimeout(g.T.Context(), harness.Patience)
	g.T.Cleanup(cancel)
	cmd := g.Command(ctx, program, append([]string{"relay", "-c", "absent.toml"}, args...)...)
	out, err := os.Create(g.Path("relay.out"))
	assert.Must(g.T, err)
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	in, err := cmd.StdinPipe()
	assert.Must(g.T, err)
	assert.Must(g.T, cmd.Start())
	return rawRelay{g, in, cmd.Wait}
}

func (r rawRelay) send(lines ...string) rawRelay {
	_, err := io.WriteString(r.in, strings.Join(lines, "\n")+"\n")
	assert.Must(r.g.T, err)
	return r
}

func (r rawRelay) await(part string) {
	r.g.T.Helper()
	harness.Eventually(r.g.T, "the relay prints "+part, func() bool { return strings.Contains(r.g.Read("relay.out"), part) })
}

// end closes stdin, and returns all that the relay printed.
func (r rawRelay) end() string {
	r.g.T.Helper()
	r.in.Close()
	assert.Must(r.g.T, r.wait())
	return r.g.Read("relay.out")
}

func TestRelayServesARealClientInBothEras(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}`)})
	g.Upstream.AnswerWith(t, "tools/list", relayTools)
	g.Start()
	var config struct {
		MCPServers map[string]struct {
			Command string
			Args    []string
		}
	}
	g.Run("connect", "alice", "--client", "stdio").Decode(&config)
	server := config.MCPServers["sandbox"]
	for _, version := range []string{harness.LegacyRevision, mcp.ProtocolVersion20260728} {
		c, err := mcpclient.NewStdioMCPClient(server.Command, nil, server.Args...)
		assert.Must(t, err)
		t.Cleanup(func() { c.Close() })
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		t.Cleanup(cancel)
		hello, err := c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: version, ClientInfo: mcp.Implementation{Name: "t", Version: "1"}}})
		assert.Must(t, err)
		assert.Equal(t, "revision", hello.ProtocolVersion, version)
		for tool, want := range map[string]string{"run": "zürich", "other": "Policy violation"} {
			result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: map[string]any{"region": "zürich"}}})
			assert.Must(t, err)
			assert.Contains(t, fmt.Sprint(result.Content), want)
		}
	}
	g.Forwarded(2)
}

func TestRelayOverlapsCallsAndDeliversWhatIsOwed(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	g.Upstream.AnswerWith(t, "tools/list", relayTools)
	g.Start()
	r := relayAsAlice(g).send("\uFEFF"+relayHello+"\r", "", relayCall(1, `{"hold":true}`, ""), relayCall(2, `{"region":"eu","n":12345678901234567890}`, relayModern),
		`{"jsonrpc":"2.0","id":3,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}`+relayModern+`}}`)
	r.await("12345678901234567890")
	r.await("subscriptions/acknowledged")
	r.in.Close()
	g.Upstream.Release(t)
	assert.Contains(t, r.end(), `"id":1,"result"`)
}

func TestRelayCancelsInBothEras(t *testing.T) {
	t.Parallel()
	for _, era := range [][2]string{{relayHello, ""}, {"", relayModern}} {
		g := harness.Serve(t, harness.Setup{})
		r := relayAsAlice(g).send(era[0], relayCall(7, `{"hold":true}`, era[1]))
		g.Upstream.AwaitCalls(t, 1)
		assert.Lacks(t, r.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`).end(), `"id":7,"result"`)
		harness.Eventually(t, "the upstream hears of it", func() bool { return strings.Contains(fmt.Sprint(g.Upstream.Messages()), "notifications/cancelled") })
	}
}

func TestRelayAnswersFailuresAndRepeatsNoCall(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	g.Run("relay").Exits(2, "needs --url")
	g.Run("relay", "--url", g.URL).Exits(2, "TOOLGATE_TOKEN")
	assert.Contains(t, startRelay(g, "--url", g.URL, "--token-file", "data/alice.token").send(relayCall(1, `{}`, "")).end(), `"id":1,"error"`, "--ca-file")
	wrong := strings.Repeat("w", 40)
	g.Env = []string{"TOOLGATE_TOKEN=" + wrong}
	refused := startRelay(g, "--url", g.URL, "--ca-file", "data/ca.pem").send(relayCall(1, `{}`, "")).end()
	assert.Contains(t, refused, `"id":1,"error"`, "refused the token from TOOLGATE_TOKEN")
	assert.Lacks(t, refused, wrong)

	r := relayAsAlice(g).send(relayHello, strings.Repeat("x", 64<<20+1), "nonsense", relayCall(1, `{"a":1,"a":2}`, ""), relayCall(2, `{"hold":true}`, ""))
	g.Upstream.AwaitCalls(t, 1)
	g.Kill()
	r.await(`"id":2,"error"`)
	r.send(relayCall(3, `{}`, "")).await(`"id":3,"error"`)
	g.Start()
	assert.Contains(t, r.send(relayCall(4, `{}`, "")).end(), "at most 64 MiB", "-32700", `"id":1,"error"`, "may have run", "toolgate serve", `"id":4,"result"`)
	g.Forwarded(2)
}

// forgetfulGateway loses its first session at the first call, and ends every GET stream after one event.
type forgetfulGateway struct {
	sync.Mutex
	sessions, streams int
	seen              []string
}

func (f *forgetfulGateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m harness.Message
	_ = json.NewDecoder(r.Body).Decode(&m) // GET and DELETE have no body
	f.Lock()
	defer f.Unlock()
	session := r.Header.Get("Mcp-Session-Id")
	if r.Method == http.MethodGet {
		f.streams++
		fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"stream/%d\"}\n\n", f.streams)
		return
	}
	f.seen = append(f.seen, strings.Join(strings.Fields(r.Method+" "+m.Method+" "+session+" "+r.Header.Get("Mcp-Protocol-Version")), " "))
	switch {
	case m.Method == "tools/call" && session == "s1":
		w.WriteHeader(http.StatusNotFound)
	case m.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case m.Method == "initialize":
		f.sessions++
		w.Header().Set("Mcp-Session-Id", fmt.Sprint("s", f.sessions))
		fallthrough
	default:
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-06-18"}}`, m.ID)
	}
}

func TestRelayKeepsItsSession(t *testing.T) {
	t.Parallel()
	peer := &forgetfulGateway{}
	server := httptest.NewServer(peer)
	t.Cleanup(server.Close)
	g := harness.Prepare(t, harness.Setup{})
	g.Env = []string{"TOOLGATE_TOKEN=" + strings.Repeat("t", 40)}
	r := startRelay(g, "--url", server.URL).send(relayHello, `{"jsonrpc":"2.0","id":1,"method":"logging/setLevel","params":{"level":"info"}}`)
	r.await(`"id":1,"result"`)
	r.await("stream/2")
	out := r.send(relayCall(2, `{}`, "")).end()
	assert.Contains(t, out, `"id":2,"result"`)
	assert.Equal(t, "answers to initialize", strings.Count(out, `"hello"`), 1)
	const life = "POST initialize\nPOST notifications/initialized %[1]s\nPOST logging/setLevel %[1]s\nPOST tools/call %[1]s\n"
	peer.Lock()
	defer peer.Unlock()
	assert.Equal(t, "requests", strings.Join(peer.seen, "\n"), fmt.Sprintf(life, "s1 2025-06-18")+fmt.Sprintf(life, "s2 2025-06-18")+"DELETE s2 2025-06-18")
}
