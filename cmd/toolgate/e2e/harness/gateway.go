package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const AllowAll = `{"version": "1", "default": "allow"}`

// DenyExcept is a default-deny policy with these members of "tools".
func DenyExcept(tools string) string {
	return `{"version": "1", "default": "deny", "tools": {` + tools + `}}`
}

// Files maps paths in a gateway's folder to their text.
type Files map[string]string

// Setup varies the usual gateway: grants alice and bob on the recording upstream "sandbox".
type Setup struct {
	Policy   string // the upstream's; default allowAll
	Top      string // more top-level keys of gateway.toml
	Server   string // the upstream's command, url or builtin; default: the recording upstream
	OverHTTP bool   // reach the recording upstream by HTTP, not stdio
	Upstream string // more keys of [upstreams.sandbox]
	Tables   string // more tables
	Files    Files  // written last, so they may replace gateway.toml
}

// Gateway is a folder with a gateway.toml, and the process that serves it.
type Gateway struct {
	T        testing.TB
	Dir      string
	URL      string   // without a path; set by start
	Env      []string // added to the environment of every command
	Upstream Upstream

	Process *exec.Cmd
	exited  chan struct{}
}

// Serve prepares a gateway and starts it.
func Serve(t testing.TB, s Setup) *Gateway {
	t.Helper()
	g := Prepare(t, s)
	g.Start()
	return g
}

// Prepare writes a gateway's folder.
func Prepare(t testing.TB, s Setup) *Gateway {
	t.Helper()
	g := &Gateway{T: t, Dir: t.TempDir(), Upstream: Upstream{t.TempDir()}}
	if s.OverHTTP {
		s.Server = g.Upstream.OverHTTP(t)
	} else if s.Server == "" {
		s.Server = g.Upstream.OverStdio(t)
	}
	if s.Policy == "" {
		s.Policy = AllowAll
	}
	g.Write(Files{"policy.json": s.Policy, "gateway.toml": fmt.Sprintf(`listen = "127.0.0.1:0"
%s
[upstreams.sandbox]
policy = "policy.json"
%s
%s
[grants.alice]
upstream = "sandbox"
[grants.bob]
upstream = "sandbox"
%s
`, s.Top, s.Server, s.Upstream, s.Tables)})
	g.Write(s.Files)

	assert.Must(t, os.MkdirAll(g.Path("data"), 0o700))
	assert.Must(t, os.Symlink(filepath.Join(Built(t, sharedFolder), "wasm"), g.Path("data/cache")))
	t.Cleanup(g.CleanUp)
	return g
}

func (g *Gateway) Path(name string) string { return filepath.Join(g.Dir, name) }

func (g *Gateway) Read(name string) string { return ReadFile(g.T, g.Dir, name) }

func (g *Gateway) Write(texts Files) {
	g.T.Helper()
	for name, text := range texts {
		assert.Must(g.T, os.MkdirAll(filepath.Dir(g.Path(name)), 0o700))
		assert.Must(g.T, os.WriteFile(g.Path(name), []byte(text), 0o600))
	}
}

// ListenOn replaces the first listen key of gateway.toml.
func (g *Gateway) ListenOn(address string) {
	config := g.Read("gateway.toml")
	old := regexp.MustCompile(`(?m)^listen\s*=.*`).FindString(config)
	g.Write(Files{"gateway.toml": strings.Replace(config, old, fmt.Sprintf("listen = %q", address), 1)})
}

func (g *Gateway) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = g.Dir
	cmd.Env = append(append(cmd.Environ(), "TOOLGATE_TOKEN=", "GORACE=atexit_sleep_ms=0"), g.Env...)
	return cmd
}

// Start runs serve until it is ready. Later starts use the same port.
func (g *Gateway) Start() {
	g.T.Helper()
	if g.URL != "" && strings.HasPrefix(g.Read("gateway.toml"), `listen = "127.0.0.1:0"`) {
		g.ListenOn("127.0.0.1:" + g.Port()) // only now, or a running gateway would reload
	}
	program := Built(g.T, Binary)
	if strings.Contains(g.Read("policy.json"), `"use"`) || strings.Contains(g.Read("gateway.toml"), "builtin:") {
		unlock, err := lock("wasm") // one gateway fills the Wasm cache while the others wait for it
		assert.Must(g.T, err)
		defer unlock()
	}
	g.launch(program, "serve")
}

// launch runs a command that serves the folder, until it is ready.
func (g *Gateway) launch(program string, args ...string) {
	g.T.Helper()
	process, exited := g.Command(context.Background(), program, args...), make(chan struct{})
	assert.Must(g.T, os.MkdirAll(g.Path("data"), 0o700))
	log, err := os.OpenFile(g.Path("data/serve.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	assert.Must(g.T, err)
	defer log.Close()
	assert.Must(g.T, os.RemoveAll(g.Path("data/url")))
	process.Stdout, process.Stderr = log, log
	assert.Must(g.T, process.Start())
	g.Process, g.exited = process, exited
	go func() { _ = process.Wait(); close(exited) }()

	Eventually(g.T, "the gateway is ready", func() bool {
		if !g.running() {
			g.T.Fatalf("serve ended with %v", process.ProcessState)
		}
		url, _ := os.ReadFile(g.Path("data/url"))
		g.URL = strings.TrimSpace(string(url))
		return g.URL != ""
	})
}

func (g *Gateway) Port() string { return g.URL[strings.LastIndex(g.URL, ":")+1:] }

func (g *Gateway) running() bool {
	select {
	case <-g.exited:
		return false
	default:
		return g.Process != nil
	}
}

// Log is what serve has printed, over all its starts.
func (g *Gateway) Log() string { return g.Read("data/serve.log") }

func (g *Gateway) Signal(signal os.Signal) { assert.Must(g.T, g.Process.Process.Signal(signal)) }

// Wait returns serve's exit status.
func (g *Gateway) Wait() int {
	g.T.Helper()
	Eventually(g.T, "the gateway has exited", func() bool { return !g.running() })
	return g.Process.ProcessState.ExitCode()
}

// Stop drains the gateway, which must exit cleanly.
func (g *Gateway) Stop() {
	g.T.Helper()
	g.Signal(syscall.SIGTERM)
	assert.Equal(g.T, "exit status after SIGTERM", g.Wait(), 0)
}

// Kill is kill -9.
func (g *Gateway) Kill() {
	g.Signal(syscall.SIGKILL)
	g.Wait()
}

func (g *Gateway) CleanUp() {
	if g.Process == nil {
		return
	}
	defer func() {
		_ = g.Process.Process.Kill() // in case stop gave up
		assert.Lacks(g.T, g.Log(), "DATA RACE", "runtime error", "panic serving")
		if g.T.Failed() {
			g.T.Logf("the gateway's log:\n%s", g.Log())
		}
	}()
	if g.running() {
		g.Upstream.Release(g.T)
		g.Stop()
	}
}

// Output is what a finished command left.
type Output struct {
	t              testing.TB
	Stdout, Stderr string
	status         int
}

// Run runs a toolgate command in the gateway's folder.
func (g *Gateway) Run(args ...string) Output {
	g.T.Helper()
	return g.RunProgram(Built(g.T, Binary), args...)
}

func (g *Gateway) RunProgram(program string, args ...string) Output {
	g.T.Helper()
	ctx, cancel := context.WithTimeout(g.T.Context(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := g.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		g.T.Fatal(err)
	}
	return Output{g.T, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Exits asserts the status, and that either stream has each part.
func (o Output) Exits(status int, parts ...string) Output {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("exit status %d, want %d:\n%s%s", o.status, status, o.Stdout, o.Stderr)
	}
	assert.Contains(o.t, o.Stdout+o.Stderr, parts...)
	return o
}

// Decode reads the JSON that a successful command printed.
func (o Output) Decode(into any) {
	o.t.Helper()
	assert.Must(o.t, json.Unmarshal([]byte(o.Exits(0).Stdout), into))
}

// Record is a decision in the audit log.
type Record struct {
	ID, Grant, Upstream, Tool, Decision, Code, Rule string
	WouldDeny                                       string   `json:"would_deny"`
	ArgumentNames                                   []string `json:"argument_names"`
}

// Decisions is the audit log, oldest first.
func (g *Gateway) Decisions() (records []Record) {
	g.T.Helper()
	for line := range strings.Lines(g.Run("audit", "export").Exits(0).Stdout) {
		var r Record
		assert.Must(g.T, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// Forwarded asserts how many tool calls have reached the recording upstream.
func (g *Gateway) Forwarded(want int) {
	g.T.Helper()
	if calls := g.Upstream.Calls(); len(calls) != want {
		g.T.Errorf("the upstream got %d calls, want %d: %.300v", len(calls), want, calls)
	}
}
