package meter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

// FuzzRewrite checks that Rewrite survives anything, that valid modules stay
// valid, and that a metered export "f" ends, and does what the original does.
func FuzzRewrite(f *testing.F) {
	f.Add(sample())
	f.Add(withSection(8, "\x00"))
	for _, fault := range w.Faults() {
		m := fault.In("_initialize")
		m.Funcs[len(m.Funcs)-1].Name, m.Funcs[len(m.Funcs)-1].Params = "f", w.I32
		f.Add(m.Bytes())
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		m, err := Rewrite(wasm)
		if err != nil || bytes.Contains(wasm, []byte("toolgate:")) {
			return
		}
		ctx := context.Background()
		r := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter().WithMemoryLimitPages(MaxBulk>>16))
		defer r.Close(ctx)
		plain, err := r.CompileModule(ctx, m.Plain)
		if err != nil {
			return
		}
		metered, err := r.CompileModule(ctx, m.Metered)
		if err != nil {
			t.Fatal(err)
		}
		if metered.ExportedFunctions()[StartExport] != nil { // the original would run it unguarded
			return
		}
		provideLittleFuel(t, r)
		if got, ended := outcome(ctx, r, metered); ended {
			if want, _ := outcome(ctx, r, plain); got != want {
				t.Fatalf("got %s, but %s without the meter", got, want)
			}
		}
	})
}

var errNoFuel = errors.New("no fuel is left")

func provideLittleFuel(t *testing.T, r wazero.Runtime) {
	refuels := 0
	refuel := func() int32 {
		if refuels++; refuels > 20 {
			panic(errNoFuel)
		}
		return 100
	}
	tooLong := func(_, _, _ uint32) { panic(errNoFuel) }
	_, err := r.NewHostModuleBuilder(HostModule).NewFunctionBuilder().WithFunc(refuel).Export(RefuelImport).
		NewFunctionBuilder().WithFunc(tooLong).Export(FillImport).
		NewFunctionBuilder().WithFunc(tooLong).Export(CopyImport).Instantiate(context.Background())
	if err != nil {
		t.Fatal(err)
	}
}

// outcome describes the results or trap of f(5), and the memory after it. It is not ended if the meter stopped it.
func outcome(ctx context.Context, r wazero.Runtime, compiled wazero.CompiledModule) (_ string, ended bool) {
	module, err := r.InstantiateModule(ctx, compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil || module.ExportedFunction("f") == nil {
		return "nothing to call", true
	}
	results, err := module.ExportedFunction("f").Call(ctx, 5)
	if stack := module.ExportedGlobal(StackExport); errors.Is(err, errNoFuel) || stack != nil && stack.Get() > MaxStack {
		return "", false
	}
	var content []byte
	if memory := module.ExportedMemory("memory"); memory != nil {
		content, _ = memory.Read(0, memory.Size())
	}
	trap, _, _ := strings.Cut(fmt.Sprint(err), "\n")
	return fmt.Sprint(results, trap, crc32.ChecksumIEEE(content)), true
}
