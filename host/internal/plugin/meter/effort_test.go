package meter

import (
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

// compileBombs are functions of n parts, whose compilation takes far longer than their size suggests.
func compileBombs() map[string]func(n int) []byte {
	const locals = 300
	var set, use w.Code
	for i := range locals {
		set += w.Const(i) + w.Load8 + "\x21" + w.Uint(i)
		use += w.Const(0) + w.Local(i) + w.Store8
	}
	times, branch, closing := strings.Repeat, w.Local(0)+w.If(""), w.Local(0)+"\x0d\x00\x0b"
	bombs := map[string]func(int) []byte{}
	for name, body := range map[string]func(int) w.Code{
		"ifs":    func(n int) w.Code { return times(branch, n) },
		"blocks": func(n int) w.Code { return times("\x02\x40", n) + times(closing, n) },
		"loops":  func(n int) w.Code { return times("\x03\x40", n) + use + set + times(closing, n) },
		"locals": func(n int) w.Code { return set + times(branch, n) + use },
		"labels": func(n int) w.Code { return "\x02\x40" + w.Local(0) + "\x0e" + w.Uint(n) + times("\x00", n+1) + "\x0b" },
		"calls":  func(n int) w.Code { return times(w.Call(0, 1), n) },
		"operands": func(n int) w.Code {
			return times(w.Local(0)+w.Load8, n+1) + times(branch, n) + times(w.Add, n) + w.SetGlobal(0)
		},
	} {
		bombs[name] = func(n int) []byte {
			return w.Module{Globals: 8, Funcs: []w.Func{{Params: w.I32, Locals: locals, Body: w.Const(0) + w.Drop + body(n)}}}.Bytes()
		}
	}
	return bombs
}

func TestCompileBombsAreRefused(t *testing.T) {
	for name, bomb := range compileBombs() {
		if _, err := Rewrite(bomb(100)); err != nil {
			t.Errorf("100 %s: %v", name, err)
		}
		n := map[string]int{"calls": 100_000, "operands": 1000}[name]
		if n == 0 {
			n = 20_000
		}
		if _, err := Rewrite(bomb(n)); err == nil || !strings.Contains(err.Error(), "function 0 has too many branches") {
			t.Errorf("%d %s: got %v", n, name, err)
		}
	}
	costly := w.Func{Params: w.I32, Body: strings.Repeat(w.Local(0)+w.If(""), 3000)}
	_, err := Rewrite(w.Module{Funcs: slices.Repeat([]w.Func{costly}, 100)}.Bytes())
	if err == nil || !strings.Contains(err.Error(), "too much code") {
		t.Errorf("100 costly functions: got %v", err)
	}
}

// BenchmarkCostliestFunction compiles the largest bomb of each kind that Rewrite accepts.
func BenchmarkCostliestFunction(b *testing.B) {
	for name, bomb := range compileBombs() {
		b.Run(name, func(b *testing.B) {
			refused := sort.Search(1<<17, func(n int) bool { _, err := Rewrite(bomb(n)); return err != nil })
			m, err := Rewrite(bomb(refused - 1))
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				r := wazero.NewRuntime(b.Context())
				if _, err := r.CompileModule(b.Context(), m.Metered); err != nil {
					b.Fatal(err)
				}
				r.Close(b.Context())
			}
		})
	}
}
