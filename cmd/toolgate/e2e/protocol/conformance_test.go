package protocol_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const installedPeers = harness.Repository + "/testdata/peers/.installed/"

// TestConformance pins each score and each miss; docs/protocol.md explains the misses.
func TestConformance(t *testing.T) {
	t.Parallel()
	const legacy, modern = "2025-11-25", "2026-07-28"
	headers := []string{"http-header-validation", "http-custom-header-server-validation"}
	for _, run := range []struct {
		suite, fixture, transport, score string
		missed, unscored                 []string
	}{
		{legacy, "legacy", "stdio", "30/30", nil, nil},
		{legacy, "legacy", "http", "30/30", nil, nil},
		{modern, "modern", "stdio", "37/37", nil, headers},
		{modern, "modern", "http", "37/37", nil, headers},
		{legacy, "modern", "stdio", "26/30", []string{"tools-call-sampling", "tools-call-elicitation", "elicitation-sep"}, nil},
		{modern, "legacy", "stdio", "26/37", []string{"server-stateless", "input-required-result-"}, headers[:1]},
	} {
		t.Run(run.suite+" with a "+run.fixture+" server over "+run.transport, func(t *testing.T) {
			t.Parallel()
			g := harness.Serve(t, harness.Setup{Server: conformanceFixture(t, run.fixture, run.transport)})
			output := conform(g, "--requirements", run.suite)
			scored, unscored := conformanceVerdicts(output)
			passed := 0
			for scenario, ok := range scored {
				if ok {
					passed++
				} else if !slices.ContainsFunc(run.missed, func(prefix string) bool { return strings.HasPrefix(scenario, prefix) }) {
					t.Errorf("%s failed", scenario)
				}
			}
			for _, scenario := range run.unscored {
				assert.Equal(t, scenario+" passed", unscored[scenario], true)
			}
			assert.Equal(t, "the score", fmt.Sprintf("%d/%d", passed, len(scored)), run.score)
		})
	}
}

// conformanceVerdicts reads the suite's summary, which lists unscored scenarios a second time, indented.
func conformanceVerdicts(output string) (scored, unscored map[string]bool) {
	scored, unscored = map[string]bool{}, map[string]bool{}
	for _, line := range regexp.MustCompile(`(?m)^( *)([✓✗]) ([\w-]+)`).FindAllStringSubmatch(output, -1) {
		if passed, scenario := line[2] == "✓", line[3]; line[1] == "" {
			scored[scenario] = passed
		} else {
			unscored[scenario] = passed
			delete(scored, scenario)
		}
	}
	return scored, unscored
}

// conformanceFixture returns the keys of an [upstreams.NAME] table.
func conformanceFixture(t *testing.T, era, transport string) string {
	program := harness.Need(t, installedPeers+"everything-"+era)
	if transport == "stdio" {
		return fmt.Sprintf("command = [%q]", program) + harness.IfConfined("")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	assert.Must(t, err)
	assert.Must(t, free.Close())
	address := free.Addr().String()
	server := exec.CommandContext(t.Context(), program, "-http", address)
	assert.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	harness.Eventually(t, "the fixture listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return fmt.Sprintf("url = %q", "http://"+address)
}

// conform runs the suite through a shim that adds the token, which it cannot send.
func conform(g *harness.Gateway, args ...string) string {
	node, suite := harness.Need(g.T, installedPeers+"node22/bin/node"), harness.Need(g.T, harness.Repository+"/testdata/peers/conformance/node_modules/.bin/conformance")
	alice := g.As("alice").HTTP1()
	target, err := url.Parse(g.URL)
	assert.Must(g.T, err)
	shim := httptest.NewServer(&httputil.ReverseProxy{Transport: alice.HTTP.Transport, FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		if r.Out.Body != nil { // or a quick stream closes it under the proxy, which then hangs up
			body, _ := io.ReadAll(r.In.Body)
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
		r.Out.Header["Authorization"] = alice.Header["Authorization"]
	}, ErrorLog: log.New(io.Discard, "", 0)})
	defer shim.Close()
	return g.RunProgram(node, append([]string{suite, "server", "--url", shim.URL + "/mcp"}, args...)...).Stdout
}
