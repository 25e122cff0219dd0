package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const callToken = "secret-secret-secret-secret-secret"

// callPeer is an mcp-go server behind a token. It answers the tool "raw" by
// hand, with the request as its structured content.
func callPeer() http.Handler {
	s := mcpserver.NewMCPServer("peer", "1")
	for name, result := range map[string]*mcp.CallToolResult{
		"hello":  mcp.NewToolResultText("one\ttwo\r\n\x1b[2Jthree"),
		"denied": mcp.NewToolResultError("Policy violation"),
	} {
		s.AddTool(mcp.NewTool(name), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return result, nil })
	}
	next := mcpserver.NewStreamableHTTPServer(s)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch {
		case r.Header.Get("Authorization") != "Bearer "+callToken:
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path != "/mcp":
			http.Redirect(w, r, "/mcp", http.StatusTemporaryRedirect)
		case bytes.Contains(body, []byte(`"raw"`)):
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `%s,"result":{"content":[],"structuredContent":%s}}`, body[:bytes.Index(body, []byte(`,"method"`))], body)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// startCallPeer serves callPeer as the gateway of ./gateway.toml.
func startCallPeer(t *testing.T) (url string, server *http.Server) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(t.TempDir())
	t.Setenv("TOOLGATE_TOKEN", "")
	check(os.WriteFile("gateway.toml", []byte(`listen = "127.0.0.1:0"
upstreams.u = { command = ["x"], env = { A = "${NEVER_SET}" } }
grants.zoe.upstream = "u"
grants.al.upstream = "u"`), 0o600))
	cfg, err := config.Load("gateway.toml")
	check(err)
	manager, err := certs.Open(cfg, slog.New(slog.DiscardHandler), time.Now)
	check(err)
	t.Cleanup(manager.Close)
	listener, err := net.Listen("tcp", cfg.Listen)
	check(err)
	server = &http.Server{Handler: callPeer(), TLSConfig: manager.TLSConfig(), ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { server.Close() })
	url = "https://" + listener.Addr().String()
	for name, text := range map[string]string{"url": url, "zoe.token": callToken, "al.token": callToken + "-old"} {
		check(os.WriteFile(filepath.Join("data", name), []byte(text+"\n"), 0o600))
	}
	return url, server
}

func TestCall(t *testing.T) {
	url, server := startCallPeer(t)
	expect := func(line string, status int, want string) {
		t.Helper()
		var out strings.Builder
		got := Run(strings.Fields("call "+line), strings.NewReader("\ufeff{\"n\":\r\n 1}"), &out, &out)
		if text := out.String(); got != status || !strings.Contains(text, want) || strings.Contains(text, callToken) || strings.Contains(text, "\x1b") {
			t.Errorf("call %s: exit %d, %q; want %d, %q", line, got, text, status, want)
		}
	}
	expect("hello", 0, "one\ttwo\n")
	expect("denied", 1, "Policy violation")
	expect("denied --json", 1, `"isError": true`)
	expect("unknown", 1, "JSON-RPC error")
	expect(`raw {"n":12345678901234567890123} --json`, 0, `"n": 12345678901234567890123`)
	expect("raw -", 0, `"arguments":{"n":1}`)
	expect("raw [1]", 2, "must be a JSON object")
	expect(`raw {"a":1,"a":2}`, 2, "not valid JSON")
	expect("raw {}{}", 2, "not valid JSON")
	expect("hello --grant al", 1, "refused the token")
	expect("hello --grant zo", 1, `did you mean "zoe"`)
	expect("hello --token-file "+callToken, 1, "names no file")
	expect("hello --url "+url, 2, "TOOLGATE_TOKEN")
	expect("hello --token-file data/zoe.token --url "+url, 1, "not trusted")

	t.Setenv("TOOLGATE_TOKEN", callToken)
	expect("hello -c none.toml --ca-file data/ca.pem --url "+url, 0, "three")
	expect("hello --ca-file data/ca.pem --url "+url+"/moved", 1, "307")
	expect("hello --grant al", 1, "refused the token")
	server.Close()
	expect("hello", 1, "not running")
}

func TestCallKeepsTokensOffPlainHTTP(t *testing.T) {
	if _, err := parseGatewayURL("http://gateway.example"); err == nil {
		t.Error("plain HTTP beyond loopback is accepted")
	}
}

func TestCallFindsTheListener(t *testing.T) {
	for listen, want := range map[string]string{
		":1":          "https://127.0.0.1:1/mcp ",
		"[::]:1":      "https://127.0.0.1:1/mcp ",
		"192.0.2.1:1": "https://localhost:1/mcp 192.0.2.1:1",
	} {
		u, address, err := locateGateway(&config.Config{Listen: listen, DataDir: t.TempDir()})
		if err != nil || u.String()+" "+address != want {
			t.Errorf("%s gave %v %s %v", listen, u, address, err)
		}
	}
}
