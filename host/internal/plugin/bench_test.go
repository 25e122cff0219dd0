package plugin

import (
	"testing"
	"time"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func BenchmarkGoGuest(b *testing.B) {
	cache := b.TempDir()
	check := func(padding int, prepare func(*Host)) func(*testing.B) {
		return func(b *testing.B) {
			h := newHost(b, Options{CacheDir: cache})
			prepare(h)
			p, in := load(b, h, allowlist(b)), install("numpy", padding)
			for b.Loop() {
				if _, err := p.Check(b.Context(), in); err != nil {
					b.Fatal(err)
				}
			}
		}
	}
	reload := func(o Options) func(*testing.B) {
		return func(b *testing.B) {
			h, spec := newHost(b, o), allowlist(b)
			for b.Loop() {
				load(b, h, spec).Close()
			}
		}
	}
	b.Run("call", check(120, func(*Host) {}))
	b.Run("call-copying-all", check(120, copyAll))
	b.Run("call-1MiB", check(1<<20, func(*Host) {}))
	b.Run("load-cached", reload(Options{CacheDir: cache}))
	b.Run("load-cold", reload(Options{}))
}

// BenchmarkDeadline takes 10 ms a call, plus the time by which a runaway overshoots.
func BenchmarkDeadline(b *testing.B) {
	for name, m := range map[string]w.Module{
		"loop":      w.Guest(allow, w.Forever("")),
		"recursion": w.Guest(allow, w.Call(0, 70), twice()),
		"fill":      w.Guest(allow, w.Const(1023)+w.Grow+w.Drop+w.Forever(w.Const(0)+w.Const(1)+w.Const(defaultMemory)+w.Fill)),
	} {
		b.Run(name, func(b *testing.B) {
			spec := specOf(m)
			spec.Timeout = 10 * time.Millisecond
			p := load(b, newHost(b, Options{}), spec)
			for b.Loop() {
				if _, err := p.Check(b.Context(), &Input{}); err == nil {
					b.Fatal("the runaway ended")
				}
			}
		})
	}
}
