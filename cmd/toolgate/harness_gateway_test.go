package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const allowAll = `{"version": "1", "default": "allow"}`

// denyExcept is a default-deny policy with these members of "tools".
func denyExcept(tools string) string {
	return `{"version": "1", "default": "deny", "tools": {` + tools + `}}`
}

// files maps paths in a gateway's folder to their text.
type files map[string]string

// setup varies the usual gateway: grants alice and bob on the recording upstream "sandbox".
type setup struct {
	policy   string // the upstream's; default allowAll
	top      string // more top-level keys of gateway.toml
	server   string // the upstream's command, url or builtin; default: the recording upstream
	overHTTP bool   // reach the recording upstream by HTTP, not stdio
	upstream string // more keys of [upstreams.sandbox]
	tables   string // more tables
	files    files  // written last, so they may replace gateway.toml
}

// gateway is a folder with a gateway.toml, and the process that serves it.
type gateway struct {
	t        testing.TB
	dir      string
	url      string   // without a path; set by start
	env      []string // added to the environment of every command
	upstream upstream

	process *exec.Cmd
	exited  chan struct{}
}

// serve prepares a gateway and starts it.
func serve(t testing.TB, s setup) *gateway {
	t.Helper()
	g := prepare(t, s)
	g.start()
	return g
}

// prepare writes a gateway's folder.
func prepare(t testing.TB, s setup) *gateway {
	t.Helper()
	g := &gateway{t: t, dir: t.TempDir(), upstream: upstream{t.TempDir()}}
	if s.overHTTP {
		s.server = g.upstream.overHTTP(t)
	} else if s.server == "" {
		s.server = g.upstream.overStdio(t)
	}
	if s.policy == "" {
		s.policy = allowAll
	}
	g.write(files{"policy.json": s.policy, "gateway.toml": fmt.Sprintf(`listen = "127.0.0.1:0"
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
`, s.top, s.server, s.upstream, s.tables)})
	g.write(s.files)

	cache := filepath.Join(scratch, "cache")
	must(t, os.MkdirAll(cache, 0o700))
	must(t, os.MkdirAll(g.path("data"), 0o700))
	must(t, os.Symlink(cache, g.path("data/cache")))
	t.Cleanup(g.cleanUp)
	return g
}

func (g *gateway) path(name string) string { return filepath.Join(g.dir, name) }

func (g *gateway) read(name string) string { return readFile(g.t, g.dir, name) }

func (g *gateway) write(texts files) {
	g.t.Helper()
	for name, text := range texts {
		must(g.t, os.MkdirAll(filepath.Dir(g.path(name)), 0o700))
		must(g.t, os.WriteFile(g.path(name), []byte(text), 0o600))
	}
}

// listenOn replaces the first listen key of gateway.toml.
func (g *gateway) listenOn(address string) {
	config := g.read("gateway.toml")
	old := regexp.MustCompile(`(?m)^listen\s*=.*`).FindString(config)
	g.write(files{"gateway.toml": strings.Replace(config, old, fmt.Sprintf("listen = %q", address), 1)})
}

func (g *gateway) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = g.dir
	cmd.Env = append(append(cmd.Environ(), "TOOLGATE_TOKEN=", "GORACE=atexit_sleep_ms=0"), g.env...)
	return cmd
}

// compiling lets one gateway fill the Wasm cache while the others wait for it.
var compiling sync.Mutex

// start runs serve until it is ready. Later starts use the same port.
func (g *gateway) start() {
	g.t.Helper()
	if g.url != "" && strings.HasPrefix(g.read("gateway.toml"), `listen = "127.0.0.1:0"`) {
		g.listenOn("127.0.0.1:" + g.port()) // only now, or a running gateway would reload
	}
	program := built(g.t, binary)
	if strings.Contains(g.read("policy.json"), `"use"`) {
		compiling.Lock()
		defer compiling.Unlock()
	}
	g.launch(program, "serve")
}

// launch runs a command that serves the folder, until it is ready.
func (g *gateway) launch(program string, args ...string) {
	g.t.Helper()
	process, exited := g.command(context.Background(), program, args...), make(chan struct{})
	must(g.t, os.MkdirAll(g.path("data"), 0o700))
	log, err := os.OpenFile(g.path("data/serve.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(g.t, err)
	defer log.Close()
	must(g.t, os.RemoveAll(g.path("data/url")))
	process.Stdout, process.Stderr = log, log
	must(g.t, process.Start())
	g.process, g.exited = process, exited
	go func() { _ = process.Wait(); close(exited) }()

	eventually(g.t, "the gateway is ready", func() bool {
		if !g.running() {
			g.t.Fatalf("serve ended with %v", process.ProcessState)
		}
		url, _ := os.ReadFile(g.path("data/url"))
		g.url = strings.TrimSpace(string(url))
		return g.url != ""
	})
}

func (g *gateway) port() string { return g.url[strings.LastIndex(g.url, ":")+1:] }

func (g *gateway) running() bool {
	select {
	case <-g.exited:
		return false
	default:
		return g.process != nil
	}
}

// log is what serve has printed, over all its starts.
func (g *gateway) log() string { return g.read("data/serve.log") }

func (g *gateway) signal(signal os.Signal) { must(g.t, g.process.Process.Signal(signal)) }

// wait returns serve's exit status.
func (g *gateway) wait() int {
	g.t.Helper()
	eventually(g.t, "the gateway has exited", func() bool { return !g.running() })
	return g.process.ProcessState.ExitCode()
}

// stop drains the gateway, which must exit cleanly.
func (g *gateway) stop() {
	g.t.Helper()
	g.signal(syscall.SIGTERM)
	equal(g.t, "exit status after SIGTERM", g.wait(), 0)
}

// kill is kill -9.
func (g *gateway) kill() {
	g.signal(syscall.SIGKILL)
	g.wait()
}

func (g *gateway) cleanUp() {
	if g.process == nil {
		return
	}
	defer func() {
		_ = g.process.Process.Kill() // in case stop gave up
		lacks(g.t, g.log(), "DATA RACE", "runtime error", "panic serving")
		if g.t.Failed() {
			g.t.Logf("the gateway's log:\n%s", g.log())
		}
	}()
	if g.running() {
		g.upstream.release(g.t)
		g.stop()
	}
}

// output is what a finished command left.
type output struct {
	t              testing.TB
	stdout, stderr string
	status         int
}

// run runs a toolgate command in the gateway's folder.
func (g *gateway) run(args ...string) output {
	g.t.Helper()
	return g.runProgram(built(g.t, binary), args...)
}

func (g *gateway) runProgram(program string, args ...string) output {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := g.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		g.t.Fatal(err)
	}
	return output{g.t, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits asserts the status, and that either stream has each part.
func (o output) exits(status int, parts ...string) output {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("exit status %d, want %d:\n%s%s", o.status, status, o.stdout, o.stderr)
	}
	contains(o.t, o.stdout+o.stderr, parts...)
	return o
}

// decode reads the JSON that a successful command printed.
func (o output) decode(into any) {
	o.t.Helper()
	must(o.t, json.Unmarshal([]byte(o.exits(0).stdout), into))
}

// record is a decision in the audit log.
type record struct {
	ID, Grant, Upstream, Tool, Decision, Code, Rule string
	WouldDeny                                       string   `json:"would_deny"`
	ArgumentNames                                   []string `json:"argument_names"`
}

// decisions is the audit log, oldest first.
func (g *gateway) decisions() (records []record) {
	g.t.Helper()
	for line := range strings.Lines(g.run("audit", "export").exits(0).stdout) {
		var r record
		must(g.t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// forwarded asserts how many tool calls have reached the recording upstream.
func (g *gateway) forwarded(want int) {
	g.t.Helper()
	if calls := g.upstream.calls(); len(calls) != want {
		g.t.Errorf("the upstream got %d calls, want %d: %.300v", len(calls), want, calls)
	}
}
