package plugin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func TestLoadRefusals(t *testing.T) {
	plain, large := w.Guest(allow, ""), w.Guest(allow, "")
	large.Pages = 2000
	// This configure returns its input as the error text.
	refusing := w.Guest(allow, "", w.Hook("configure", w.Local(1)+"\xad"+w.Span(w.InputAt, 0)+"\x7c"))
	h := newHost(t, Options{CacheDir: t.TempDir()})
	for want, spec := range map[string]Spec{
		"plugin rule: not a core WebAssembly": {Name: "rule"},
		"not the pinned":                      {Wasm: plain.Bytes(), SHA256: "00"},
		"memory must be between":              {Wasm: plain.Bytes(), Memory: 1 << 40},
		"it is given a config":                {Wasm: plain.Bytes(), Config: rawjson.Value(`{}`)},
		`refused its config: {"a":1}`:         {Wasm: refusing.Bytes(), Config: rawjson.Value(`{"a":1}`)},
		"refused its config: {}":              specOf(refusing),
		"past its memory limit":               specOf(large),
		"the module is invalid":               specOf(w.Guest(allow, w.Add)),
		"does not export toolgate_v1_check":   specOf(w.Module{}),
		"has type () -> ()":                   specOf(w.Guest(allow, "", w.Func{Name: exportConfigure, Body: w.Return})),
		"-buildmode=c-shared":                 specOf(w.Guest(allow, "", w.Func{Name: "_start", Body: w.Return})),
		`imports "fork"`:                      specOf(w.Guest(allow, "", wasi("fork", 0))),
		`imports "fd_write"`:                  specOf(w.Guest(allow, "", wasi("fd_write", 1))),
		"cannot be instantiated":              specOf(w.Guest(strings.Repeat("x", wasmPage+1), "")),
	} {
		_, err := h.Load(t.Context(), spec)
		wantError(t, err, want)
	}
	if len(h.codes) != 0 {
		t.Errorf("failed loads left %d modules", len(h.codes))
	}
}

func TestSharingAndClosing(t *testing.T) {
	h := newHost(t, Options{})
	spec := specOf(w.Guest(allow, "", wasi("sched_yield", 0), wasi("sched_yield", 0)))
	first, second := load(t, h, spec), load(t, h, spec)
	spec.Memory, spec.SHA256 = 1<<20, fmt.Sprintf("%X", sha256.Sum256(spec.Wasm))
	smaller := load(t, h, spec)
	if len(h.pools) != 2 || len(h.codes) != 1 {
		t.Errorf("%d plugins share %d modules, want 2 and 1", len(h.pools), len(h.codes))
	}
	first.Close()
	first.Close()
	mustAllow(t, second, &Input{})
	second.Close()
	_, err := second.Check(t.Context(), &Input{})
	wantError(t, err, "unloaded")
	mustAllow(t, smaller, &Input{})
	if smaller.Close(); len(h.pools)+len(h.codes) != 0 {
		t.Errorf("%d plugins and %d modules are left", len(h.pools), len(h.codes))
	}
}

func TestDiskCache(t *testing.T) {
	dir := t.TempDir()
	h := newHost(t, Options{CacheDir: dir})
	if h.interprets {
		t.Skip("the interpreter has no code to cache")
	}
	cached := func() []string {
		files, _ := filepath.Glob(filepath.Join(dir, cacheFormat, "*", "*", "*"))
		return files
	}
	use := func(variant int) {
		p := load(t, h, specOf(w.Guest(allow, w.Const(variant)+w.Drop)))
		mustAllow(t, p, &Input{})
		p.Close()
	}
	use(0)
	if len(cached()) != 1 {
		t.Fatalf("cached %v", cached())
	}
	if err := os.WriteFile(cached()[0], []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	for variant := range maxCached + 3 {
		use(variant)
	}
	if len(cached()) != maxCached {
		t.Errorf("%d modules are cached, want %d", len(cached()), maxCached)
	}
}

func TestGoGuest(t *testing.T) {
	p := load(t, newHost(t, Options{}), allowlist(t))
	first := p.pool.idle[0]
	for range 50 {
		mustAllow(t, p, install("numpy", 100))
		if v, err := p.Check(t.Context(), install("leftpad", 100)); err != nil || v.Decision != Deny || !strings.Contains(v.Reason, "leftpad") {
			t.Fatalf("got %+v, %v", v, err)
		}
	}
	if len(p.pool.idle) != 1 || p.pool.idle[0] != first {
		t.Error("small calls did not reuse the instance")
	}
	for range 2 {
		mustAllow(t, p, install("numpy", 1<<20))
	}
}
