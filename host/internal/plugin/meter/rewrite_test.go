package meter

import (
	"bytes"
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

// memoryAfter is the start of a module's memory after its "run", or nil if that traps. It also counts refuels, each of one tick.
func memoryAfter(t *testing.T, wasm []byte) (memory []byte, refuels int) {
	ctx := t.Context()
	r := wazero.NewRuntime(ctx)
	defer r.Close(ctx)
	unused := func(context.Context, uint32, uint32, uint32) { t.Error("the host was asked to move memory") }
	_, err := r.NewHostModuleBuilder(HostModule).
		NewFunctionBuilder().WithFunc(func(context.Context) uint32 { refuels++; return 0 }).Export(RefuelImport).
		NewFunctionBuilder().WithFunc(unused).Export(FillImport).
		NewFunctionBuilder().WithFunc(unused).Export(CopyImport).Instantiate(ctx)
	if err != nil {
		t.Fatal(err)
	}
	m, err := r.Instantiate(ctx, wasm)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := m.ExportedFunction("run").Call(ctx); err != nil {
		return nil, refuels
	}
	memory, _ = m.Memory().Read(0, 1024)
	return bytes.Clone(memory), refuels
}

// sameOutcome runs body as it is and metered, and returns the refuels of the latter.
func sameOutcome(t *testing.T, data string, body w.Code) int {
	t.Helper()
	wasm := w.Module{Data: data, Funcs: []w.Func{{Name: "run", Locals: 3, Body: body + "\x01\x01\x01\x01"}}}.Bytes()
	m, err := Rewrite(wasm)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := memoryAfter(t, wasm)
	got, refuels := memoryAfter(t, m.Metered)
	if !bytes.Equal(got, want) {
		t.Fatalf("metering changed what % x does", body)
	}
	return refuels
}

func TestShortCopiesAndFillsKeepTheirMeaning(t *testing.T) {
	random, data := rand.New(rand.NewPCG(1, 2)), make([]byte, 1024)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	for size := range maxUnrolled + 3 {
		to, from := w.Const(random.IntN(200)), w.Const(random.IntN(200))
		sameOutcome(t, string(data), to+from+w.Const(size)+w.Copy+
			w.Const(400)+w.Const(0)+w.Const(size)+w.Fill+w.Const(700)+w.Const(7)+w.Const(size)+w.Fill)
	}
	for _, at := range []int{1<<16 - 40, 1<<16 - 39, -8} {
		sameOutcome(t, "", w.Const(at)+w.Const(0)+w.Const(40)+w.Fill)
		sameOutcome(t, "", w.Const(at)+w.Const(0)+w.Const(40)+w.Copy)
		sameOutcome(t, "", w.Const(0)+w.Const(at)+w.Const(40)+w.Copy)
	}
}

// dispatching is a loop as Go makes them. Each part notes that it ran, and jumps to the number
// in jumps by way of the local there. After 50 parts it returns.
func dispatching(labels []int, jumps [][2]int) w.Code {
	const block, end = "\x02\x40", "\x0b"
	code := "\x03\x40" + strings.Repeat(block, len(jumps)) + w.Local(0) + "\x0e" + w.Uint(len(labels)-1)
	for _, label := range labels {
		code += w.Uint(label)
	}
	for i, jump := range jumps {
		note := w.Local(2) + w.Const(i+1) + w.Store8 + w.Local(2) + w.Const(1) + w.Add + "\x22\x02" + w.Const(50) + "\x46" + w.If(w.Return)
		// The block around the jump is as deep as one that has ended.
		code += end + note + block + w.Const(jump[0]) + "\x21" + w.Uint(jump[1]) + "\x0c" + w.Uint(len(jumps)-i) + end
	}
	return code + end
}

func TestJumpsKeepTheirMeaningAndLoopsTheirCharge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		labels, jumps := make([]int, 7), make([][2]int, 5)
		for i := range labels {
			labels[i] = random.IntN(len(jumps))
		}
		for i := range jumps {
			jumps[i] = [2]int{random.IntN(10) - 1, random.IntN(6) / 5}
		}
		// No pass can run more than all of the parts.
		if refuels := sameOutcome(t, "", dispatching(labels, jumps)); refuels < 50/len(jumps) {
			t.Fatalf("%v, %v: only %d charges", labels, jumps, refuels)
		}
	}
	// The entry, and ten passes: the forward jumps are free.
	if refuels := sameOutcome(t, "", dispatching([]int{0, 1, 2, 3, 4, 0}, [][2]int{{1}, {2}, {3}, {4}, {0}})); refuels != 11 {
		t.Errorf("%d charges, want 11", refuels)
	}
}
