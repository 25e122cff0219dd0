package plugin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
)

// Report describes a module. One that is too broken to decode has no ABI, exports or imports.
type Report struct {
	Size    int        `json:"size"`
	SHA256  string     `json:"sha256"`
	ABI     int        `json:"abi"` // 0 if it follows none that this host knows
	Exports []Function `json:"exports"`
	Imports []Function `json:"imports"`
	Loads   bool       `json:"loads"`
	Problem string     `json:"problem"` // why it does not load
	// NeedsConfig is what the plugin says when it is given no config, if it wants one.
	NeedsConfig string `json:"needs_config"`
}

// Function is an exported or imported function.
type Function struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Inspect describes a module and tries to load it, with default bounds and no
// config. What is wrong with the module is in the Report.
func Inspect(ctx context.Context, wasm []byte) Report {
	h := NewHost(Options{})
	defer h.Close()
	r := Report{Size: len(wasm), SHA256: fmt.Sprintf("%x", sha256.Sum256(wasm))}
	err := r.listFunctions(ctx, wasm)
	if err == nil {
		_, err = h.load(ctx, Spec{Wasm: wasm})
	}
	switch {
	case err == nil:
		r.Loads = true
	case errors.Is(err, errRefusedConfig):
		r.Loads, r.NeedsConfig = true, err.Error()
	default:
		r.Problem = err.Error()
	}
	return r
}

// listFunctions lets wazero decode only what the meter has found to be within bounds.
func (r *Report) listFunctions(ctx context.Context, wasm []byte) error {
	m, err := meter.Rewrite(wasm)
	if err != nil {
		return err
	}
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter())
	defer runtime.Close(ctx)
	module, err := compileModule(ctx, runtime, m.Plain)
	if err != nil {
		return err
	}
	exports := module.ExportedFunctions()
	for _, name := range slices.Sorted(maps.Keys(exports)) {
		r.Exports = append(r.Exports, Function{name, signature(exports[name])})
	}
	for _, f := range module.ImportedFunctions() {
		from, name, _ := f.Import()
		r.Imports = append(r.Imports, Function{from + "." + name, signature(f)})
	}
	if exports[exportCheck] != nil {
		r.ABI = 1
	}
	return nil
}
