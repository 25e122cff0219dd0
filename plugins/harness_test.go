package plugins_test

import (
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

// An instance is the least host that ABI version 1 needs, with the gateway's default memory limit.
type instance struct {
	testing.TB
	module    api.Module
	functions map[string]api.Function
}

func start(t testing.TB, config wazero.RuntimeConfig, wasm []byte) instance {
	t.Helper()
	runtime := wazero.NewRuntimeWithConfig(t.Context(), config.WithMemoryLimitPages(64<<20/65536))
	t.Cleanup(func() { runtime.Close(t.Context()) })
	wasi_snapshot_preview1.MustInstantiate(t.Context(), runtime)
	// Compiled apart from the instance, whose end would otherwise drop it from a shared cache.
	code, err := runtime.CompileModule(t.Context(), wasm)
	if err != nil {
		t.Fatal(err)
	}
	module, err := runtime.InstantiateModule(t.Context(), code, wazero.NewModuleConfig().WithStartFunctions("_initialize"))
	if err != nil {
		t.Fatal(err)
	}
	return instance{t, module, map[string]api.Function{}}
}

// send passes input to toolgate_v1_NAME and returns its answer.
func (in instance) send(name, input string) string {
	ptr := in.call("alloc", uint64(len(input)))
	if !in.module.Memory().WriteString(uint32(ptr), input) {
		in.Fatal("alloc answered with a pointer out of range")
	}
	place := in.call(name, ptr, uint64(len(input)))
	answer, ok := in.module.Memory().Read(uint32(place>>32), uint32(place))
	if !ok {
		in.Fatalf("%s answered with a pointer out of range", name)
	}
	return string(answer)
}

func (in instance) call(name string, params ...uint64) uint64 {
	if in.functions[name] == nil {
		in.functions[name] = in.module.ExportedFunction("toolgate_v1_" + name)
	}
	results, err := in.functions[name].Call(in.Context(), params...)
	if err != nil {
		in.Fatal(err)
	}
	return results[0]
}

func (in instance) memory() []byte {
	memory, _ := in.module.Memory().Read(0, in.module.Memory().Size())
	return memory
}

func input(arguments string) string {
	return `{"tool":"sandbox_install","arguments":` + arguments + `,"upstream":"sandbox",` +
		`"grant":{"name":"alice","labels":{"team":"ml"}},"time":"2026-01-02T03:04:05.678Z","handle":null}`
}

const allowed = `{"decision":"allow"}`
