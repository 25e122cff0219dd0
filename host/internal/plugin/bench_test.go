package plugin

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailscale/hujson"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

// BenchmarkCall reports the median time of a 300-byte call, with its deadline and
// restore, and how many times longer the same guest takes under plainCheck.
func BenchmarkCall(b *testing.B) {
	b.Run("go", func(b *testing.B) {
		compareCalls(b, allowlist(b), func(padding int) *Input { return install("numpy", padding) })
	})
	b.Run("rust", func(b *testing.B) {
		compareCalls(b, rustRule(b), func(padding int) *Input {
			in := install("", 0)
			in.Arguments = rawjson.Encode(map[string]string{"name": "alice-1", "note": strings.Repeat("x", padding)})
			return in
		})
	})
}

func compareCalls(b *testing.B, spec Spec, padded func(int) *Input) {
	const size, batch = 300, 100 // the two take turns, so both meet the same noise
	in := padded(size - len(padded(0).encode(nil, false)))
	p, plain := load(b, newHost(b, Options{}), spec), plainCheck(b, spec)
	var ours, theirs []time.Duration
	timed := func(times *[]time.Duration, check func() Verdict) {
		for range batch {
			start := time.Now()
			verdict := check()
			if *times = append(*times, time.Since(start)); verdict.Decision != Allow {
				b.Fatalf("got %+v", verdict)
			}
		}
	}
	for b.Loop() {
		timed(&ours, func() Verdict { verdict, _ := p.Check(b.Context(), in); return verdict })
		timed(&theirs, func() Verdict { return plain(in) })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours)/1e3, "median-µs")
	b.ReportMetric(median(theirs)/1e3, "plain-µs")
	b.ReportMetric(median(theirs)/median(ours), "times-faster")
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

func rustRule(b *testing.B) Spec {
	if _, err := exec.LookPath("cargo"); err != nil && os.Getenv("CI") != "true" {
		b.Skip("cargo is not installed")
	}
	const target = "wasm32-unknown-unknown"
	dir := b.TempDir()
	build := exec.CommandContext(b.Context(), "cargo", "build", "--release", "--example", "rule", "--target", target, "--target-dir", dir)
	build.Dir, build.Env = "../../../sdk/rust", append(os.Environ(), "RUSTFLAGS=-Clink-arg=-zstack-size=65536")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	wasm, err := os.ReadFile(filepath.Join(dir, target, "release", "examples", "rule.wasm"))
	if err != nil {
		b.Fatal(err)
	}
	return Spec{Name: "rule", Wasm: wasm}
}

// BenchmarkLargeCall passes a Go rule 1 MiB, within the default timeout and memory.
func BenchmarkLargeCall(b *testing.B) {
	spec := allowlist(b)
	spec.Timeout = 0
	p, in := load(b, newHost(b, Options{}), spec), install("numpy", 1<<20)
	for b.Loop() {
		mustAllow(b, p, in)
	}
}

// BenchmarkLoad takes a Go rule from its bytes to a configured instance.
func BenchmarkLoad(b *testing.B) {
	for name, o := range map[string]Options{"cached": {CacheDir: b.TempDir()}, "cold": {}} {
		b.Run(name, func(b *testing.B) {
			h, spec := newHost(b, o), allowlist(b)
			load(b, h, spec).Close()
			for b.Loop() {
				load(b, h, spec).Close()
			}
		})
	}
}

// BenchmarkDeadline takes 10 ms a call, plus the time by which a runaway overshoots.
func BenchmarkDeadline(b *testing.B) {
	for name, m := range map[string]w.Module{
		"loop":      w.Guest(allow, w.Forever("")),
		"recursion": w.Guest(allow, w.Call(0, 70), twice()),
		"page-faults": w.Guest(allow, w.Const(1023)+w.Grow+w.Drop+w.Forever(
			w.Local(0)+w.Const(1)+w.Store8+w.Local(0)+w.Const(4096)+w.Add+w.Const(defaultMemory-1)+"\x71\x21\x00")),
		"fill": w.Guest(allow, w.Const(1023)+w.Grow+w.Drop+w.Forever(w.Const(0)+w.Const(1)+w.Const(defaultMemory)+w.Fill)),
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

// BenchmarkPreset is an install under the multilang-sandbox preset. It reports CPU time, which a busy machine disturbs less.
func BenchmarkPreset(b *testing.B) {
	text, err := os.ReadFile("../../../policies/multilang-sandbox.json")
	if err != nil {
		b.Fatal(err)
	}
	policy, err := hujson.Standardize(text)
	if err != nil {
		b.Fatal(err)
	}
	spec := allowlist(b)
	for use := range rawjson.Value(policy).Get("tools").Get("sandbox_install").Get("plugins").Elements() {
		spec.Config = use.Get("config")
	}
	p, in := load(b, newHost(b, Options{}), spec), install("", 0)
	in.Arguments = rawjson.Value(`{"session":"analysis-1","packages":["numpy","pandas"]}`)
	in.Handle = rawjson.Value(`{"id":"analysis-1","attributes":{"language":"python"}}`)
	b.ReportAllocs()
	before := cpuTime(b)
	for b.Loop() {
		if v, err := p.Check(b.Context(), in); v.Decision != Allow {
			b.Fatal(v, err)
		}
	}
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N)/1e3, "cpu-µs")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
