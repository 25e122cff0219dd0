package plugin

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func TestBulkMemoryMatchesTheUnmeteredModule(t *testing.T) {
	const span = 3 * meter.MaxBulk
	random := rand.New(rand.NewPCG(3, 4))
	var steps w.Code
	for i := range 60 {
		steps += w.Const(random.IntN(span)) + w.Const(random.IntN(span)) + w.Const(random.IntN(span)) + []w.Code{w.Fill, w.Copy, w.Copy}[i%3]
	}
	m := w.Guest(allow, "", w.Func{Name: exportInitialize, Body: steps})
	m.Pages = 2 * span / wasmPage

	r := wazero.NewRuntime(t.Context())
	defer r.Close(t.Context())
	plain, err := r.InstantiateWithConfig(t.Context(), m.Bytes(), wazero.NewModuleConfig().WithStartFunctions(exportInitialize))
	if err != nil {
		t.Fatal(err)
	}
	want, _ := plain.Memory().Read(0, 2*span)
	eachEngine(t, func(t *testing.T, h *Host) {
		if got := load(t, h, specOf(m)).pool.idle[0].memory.bytes(); !bytes.Equal(got, want) {
			t.Error("the memories differ")
		}
	})
}
