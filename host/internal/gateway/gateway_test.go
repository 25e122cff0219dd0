package gateway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/telemetry"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// rig is a Gateway with no HTTP around it. Its upstream cannot list its tools, and never answers the tool "hang".
type rig struct {
	*Gateway
	t        *testing.T
	dir      string
	alice    *grant.Grant
	hanging  chan struct{}
	listings atomic.Int64
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (*rig) Decide(*audit.Decision) error  { return nil }
func (*rig) Conclude(*audit.Outcome) error { return nil }

func (r *rig) serve(_ context.Context, in io.Reader, out io.Writer) error {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		m, answer := rawjson.Value(lines.Bytes()), `"error":{"code":-32601,"message":"unknown"}`
		switch method := m.Get("method").Text(); {
		case m.Get("id") == nil:
			continue
		case m.Get("params").Get("name").Text() == "hang":
			close(r.hanging)
			continue
		case method == wire.Initialize:
			answer = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"rig","version":"1"}}`
		case method == wire.ListTools:
			r.listings.Add(1)
			answer = `"error":{"code":-32603,"message":"no list today"}`
		case method == wire.CallTool:
			answer = `"result":{"content":[{"type":"text","text":"it ran"}]}`
		}
		fmt.Fprintf(out, "{\"jsonrpc\":\"2.0\",\"id\":%s,%s}\n", m.Get("id"), answer)
	}
	return nil
}

func (r *rig) snapshot(policy, grants string) *Snapshot {
	path := filepath.Join(r.dir, "gateway.toml")
	must(r.t, os.WriteFile(path, []byte("[upstreams.u]\nbuiltin = 'practice'\npolicy = 'p.json'\n"+grants), 0o600))
	must(r.t, os.WriteFile(filepath.Join(r.dir, "p.json"), []byte(`{"version": "1", `+policy+`}`), 0o600))
	cfg, err := config.Load(path)
	must(r.t, err)
	s := NewSnapshot(cfg, nil)
	must(r.t, s.LoadAll(r.t.Context(), nil).Err())
	return s
}

const declaresAlice = "[grants.alice]\nupstream = 'u'\n"

func newRig(t *testing.T, policy string) *rig {
	r, log := &rig{t: t, dir: t.TempDir(), hanging: make(chan struct{})}, slog.New(slog.DiscardHandler)
	first := r.snapshot(policy, declaresAlice)
	records, err := store.Scratch()
	must(t, err)
	t.Cleanup(func() { records.Close() })
	grants, err := grant.New(grant.Options{Store: records, Declared: first.Config.Grants, Log: log})
	must(t, err)
	must(t, grants.Follow(t.Context()))
	t.Cleanup(grants.Close)
	pool := upstream.NewPool("test", map[string]upstream.Builtin{"practice": r.serve}, log)
	t.Cleanup(pool.Close)
	r.alice, r.Gateway = grants.Grants()[0], New(first, Options{
		Gate:   &gate.Gate{Counters: limit.Scratch(time.Now), Frozen: grants.Frozen, Audit: r, Log: log, Now: time.Now},
		Grants: grants, Pool: pool, Metrics: telemetry.New(nil),
	})
	return r
}

func (r *rig) resolve() *Target {
	caller, err := r.Resolve(r.t.Context(), r.alice)
	must(r.t, err)
	r.t.Cleanup(caller.Release)
	return caller.Target("")
}

func (r *rig) expect(target *Target, tool, want string) {
	r.t.Helper()
	ctx, cancel := context.WithCancelCause(r.t.Context())
	defer cancel(nil)
	reply, err := target.Call(ctx, Request{Method: wire.CallTool, Subject: tool, Params: rawjson.Empty.With("name", rawjson.Quote(tool)), Cancel: cancel})
	if got := fmt.Sprintf("%s%s", reply.Result, reply.Error); err != nil || !strings.Contains(got, want) {
		r.t.Errorf("%s: got %s, %v; want %q", tool, got, err, want)
	}
}

func TestACallerKeepsTheSnapshotThatItBeganWith(t *testing.T) {
	r := newRig(t, `"default": "allow"`)
	before, next := r.resolve(), r.snapshot(`"default": "deny"`, declaresAlice)
	r.Swap(next, next.Config)
	r.expect(before, "run", "it ran")
	r.expect(r.resolve(), "run", `"code":"tool_denied"`)

	next = r.snapshot(`"default": "allow"`, "")
	r.Swap(next, next.Config)
	if _, err := r.Resolve(t.Context(), r.alice); !errors.Is(err, ErrChanging) {
		t.Errorf("a grant that the snapshot does not declare: got %v", err)
	}
}

func TestExplainTakesNoQuota(t *testing.T) {
	r := newRig(t, `"default": "deny", "tools": {"run": {"rate_limit": "1/day"}}`)
	target := r.resolve()
	limits := func() string { return target.Explain(t.Context(), "run", nil)[gate.AtLimits].Outcome }
	before := limits()
	r.expect(target, "run", "it ran")
	if after := limits(); before != "pass" || after != "deny" {
		t.Errorf("the limit said %s, then %s", before, after)
	}
}

func TestAFreezeCancelsARunningCall(t *testing.T) {
	r := newRig(t, `"default": "allow"`)
	go func() {
		<-r.hanging
		_, _ = r.Grants.Freeze(t.Context(), grant.Scope{}, "operator")
		r.GrantsChanged()
	}()
	r.expect(r.resolve(), "hang", "It may have run in part")
	r.expect(r.resolve(), "run", "This call did not run")
}

func TestAnUpstreamThatFailsIsAskedOnce(t *testing.T) {
	r := newRig(t, `"default": "allow", "all_tools": {"validate_arguments": true}`)
	reply, err := r.resolve().Call(t.Context(), Request{Method: wire.CallTool, Subject: "run", Verify: func(*upstream.Tool) error { return nil }})
	if err != nil || !strings.Contains(string(reply.Error), "no list today") || r.listings.Load() != 1 {
		t.Errorf("got %s, %v after %d listings", reply.Error, err, r.listings.Load())
	}
}
