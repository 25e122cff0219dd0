package plugin

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func TestInspectSaysWhatStopsALoad(t *testing.T) {
	const verdict = `{"decision":"allow"}`
	with := func(others ...wasmtest.Func) []byte { return wasmtest.Guest(verdict, "", others...).Bytes() }
	for name, c := range map[string]struct {
		wasm        []byte
		abi         int
		problem     string
		needsConfig bool
	}{
		"sound":             {wasm: with(), abi: 1},
		"wants a config":    {wasm: with(wasmtest.Hook("configure", wasmtest.Span(0, 5))), abi: 1, needsConfig: true},
		"traps in start-up": {wasm: with(wasmtest.Hook("configure", wasmtest.Unreachable)), abi: 1, problem: "configure failed"},
		"foreign import":    {wasm: with(wasmtest.Func{From: "env", Name: "fetch"}), problem: "env"},
		"no rule":           {wasm: wasmtest.Module{}.Bytes(), problem: "does not export toolgate_v1_check"},
		"not Wasm":          {wasm: []byte("package main"), problem: "not a core WebAssembly module"},
	} {
		r := Inspect(t.Context(), c.wasm)
		if r.ABI != c.abi || r.Loads != (c.problem == "") || !strings.Contains(r.Problem, c.problem) || (r.NeedsConfig != "") != c.needsConfig {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}
