package plugin

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

// plainCheck runs an unmodified module as wazero offers to: with its own WASI,
// WithCloseOnContextDone for the deadline, and a full copy to restore memory.
func plainCheck(t testing.TB, spec Spec) func(*Input) Verdict {
	ctx := t.Context()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	r := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCloseOnContextDone(true))
	t.Cleanup(func() { r.Close(context.Background()) })
	wasi_snapshot_preview1.MustInstantiate(ctx, r)
	module, err := r.InstantiateWithConfig(ctx, spec.Wasm, wazero.NewModuleConfig().WithStartFunctions(exportInitialize))
	must(err)
	alloc, check, memory := module.ExportedFunction(exportAlloc), module.ExportedFunction(exportCheck), module.Memory()
	place := func(ctx context.Context, input []byte) []uint64 {
		stack := []uint64{uint64(len(input)), uint64(len(input))}
		must(alloc.CallWithStack(ctx, stack))
		memory.Write(uint32(stack[0]), input)
		return stack
	}
	if configure := module.ExportedFunction(exportConfigure); configure != nil {
		must(configure.CallWithStack(ctx, place(ctx, []byte(cmp.Or(string(spec.Config), "{}")))))
	}
	all, _ := memory.Read(0, memory.Size())
	image := bytes.Clone(all)
	return func(in *Input) Verdict {
		ctx, cancel := context.WithTimeout(ctx, patient)
		defer cancel()
		input := in.encode(nil, false)
		stack := place(ctx, input)
		must(check.CallWithStack(ctx, stack))
		output, _ := memory.Read(uint32(stack[0]>>32), uint32(stack[0]))
		verdict, err := parseVerdict(output, len(input), false)
		must(err)
		memory.Write(0, image)
		return verdict
	}
}

func TestGoGuestJudgesLikeTheUnmodifiedModule(t *testing.T) {
	p, plain := load(t, newHost(t, Options{}), allowlist(t)), plainCheck(t, allowlist(t))
	decisions := map[Decision]bool{}
	for i, name := range []string{"numpy", "NumPy==2.1", "leftpad", "", "-r x", "pandas[all]>=1", "é\n\"", "git+https://example.com/x"} {
		in := install(name, i*1000)
		got, err := p.Check(t.Context(), in)
		if want := plain(in); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", name, got, err, want)
		}
		decisions[got.Decision] = true
	}
	if len(decisions) < 2 {
		t.Error("every call got the same decision")
	}
}
