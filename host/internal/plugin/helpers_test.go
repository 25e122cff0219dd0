package plugin

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
	"github.com/toolgate-mcp/toolgate/plugins"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const allow = `{"decision":"allow"}`

// patient is for guests that end by themselves, so that a busy machine fails no test.
const patient = time.Minute

func wasi(name string, params int) w.Func {
	return w.Func{Name: name, Params: strings.Repeat(w.I32, params), Results: w.I32}
}

func newHost(t testing.TB, o Options) *Host {
	t.Helper()
	h := NewHost(o)
	t.Cleanup(func() {
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	})
	return h
}

// eachEngine runs a test with machine code where there is any, and with the portable fallbacks.
func eachEngine(t *testing.T, test func(*testing.T, *Host)) {
	t.Run("default", func(t *testing.T) { test(t, newHost(t, Options{})) })
	t.Run("portable", func(t *testing.T) {
		h := newHost(t, Options{})
		h.interprets = true
		copyAll(h)
		test(t, h)
	})
}

func copyAll(h *Host) {
	_ = h.pages.close()
	h.pages = nil
}

func load(t testing.TB, h *Host, spec Spec) *Plugin {
	t.Helper()
	p, err := h.Load(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func specOf(m w.Module) Spec { return Spec{Name: "rule", Wasm: m.Bytes(), Timeout: patient} }

func mustAllow(t testing.TB, p *Plugin, in *Input) Verdict {
	t.Helper()
	v, err := p.Check(t.Context(), in)
	if err != nil || v.Decision != Allow {
		t.Fatalf("got %+v, %v; want allow", v, err)
	}
	return v
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func allowlist(t testing.TB) Spec {
	t.Helper()
	wasm, err := plugins.Wasm("package-allowlist")
	if err != nil {
		t.Fatal(err)
	}
	config := rawjson.Value(`{"arguments":{"packages":"pip"},"allow":{"pip":["numpy","pandas"]}}`)
	return Spec{Name: "package-allowlist", Wasm: wasm, Config: config, Timeout: patient}
}

func install(name string, padding int) *Input {
	arguments := map[string]any{"packages": []string{"pandas", name}, "note": strings.Repeat("x", padding)}
	return &Input{Tool: "sandbox_install", Upstream: "sandbox", Grant: "alice", Time: time.Unix(1_800_000_000, 0), Arguments: rawjson.Encode(arguments)}
}
