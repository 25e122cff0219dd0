package meter

import (
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func withBody(body w.Code) []byte { return w.Module{Funcs: []w.Func{{Body: body}}}.Bytes() }

func withSection(id byte, content w.Code) []byte {
	return w.Module{Funcs: []w.Func{{Body: w.Return}}, Sections: map[byte]w.Code{id: content}}.Bytes()
}

func TestRefusals(t *testing.T) {
	for want, wasm := range map[string][]byte{
		"not a core WebAssembly":  []byte("#!/bin/sh"),
		"ends early":              withBody(w.Return)[:20],
		"table.set":               withBody("\x26\x00"),
		"table.init":              withBody("\xfc\x0c\x00\x00"),
		"table.copy":              withBody("\xfc\x0e\x00\x00"),
		"table.grow":              withBody("\xfc\x0f\x00"),
		"table.fill":              withBody("\xfc\x11\x00"),
		"data.drop":               withBody("\xfc\x09\x00"),
		"ref.func":                withBody("\xd2\x00"),
		"tail calls":              withBody("\x12\x00"),
		"threads":                 withBody("\xfe\x03\x00"),
		"exception handling":      withBody("\x1f\x40\x00\x0b"),
		"relaxed SIMD":            withBody("\xfd\x80\x02"),
		"unknown opcode 0xe7":     withBody("\xe7"),
		"opcode is padded":        withBody("\xfd\x8c\x00" + strings.Repeat("\x01", 16)),
		"no global 0":             withBody(w.Const(1) + w.SetGlobal(0)),
		"no local 0":              withBody(w.Const(1) + "\x21\x00"),
		"no function 4294967295":  withBody("\x10\xff\xff\xff\xff\x0f"),
		"left over":               withBody("\x0b" + w.Forever("")),
		"too many table entries":  withSection(4, "\x01\x70\x00"+w.Uint(1<<26)),
		"too many entries":        withSection(3, w.Uint(1<<30)),
		"too many types":          withSection(1, w.Uint(maxDeclarations+1)),
		"too many globals":        w.Module{Globals: maxDeclarations + 1}.Bytes(),
		"too many exports":        withSection(7, w.Uint(maxDeclarations+1)),
		"too many table elements": withSection(9, "\x01\x01\x00"+w.Uint(1<<20)+strings.Repeat("\x00", 1<<20)),
		"is larger than 1024 KiB": withBody(strings.Repeat("\x01", maxFunctionSize)),
		"mutable global of":       withSection(6, "\x01\x70\x01\xd0\x70\x0b"),
		"too many locals":         w.Module{Funcs: []w.Func{{Locals: 1 << 30, Body: w.Return}}}.Bytes(),
		`"refuel" from "toolgate`: w.Module{Funcs: []w.Func{{From: HostModule, Name: RefuelImport}}}.Bytes(),
	} {
		if _, err := Rewrite(wasm); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// sample computes f(n) through recursion, a table, a loop, bulk memory, SIMD and a global.
func sample() []byte {
	const callIndirect, countDown = "\x11\x00\x00", "\x20\x00\x41\x01\x6b\x22\x00\x0d\x00"
	recurse := w.Local(0) + "\x45" + w.If(w.Const(1)+w.Return) +
		w.Local(0) + w.Const(1) + w.Sub + w.Const(0) + callIndirect + w.Local(0) + w.Add
	vector := "\xfd\x0c" + strings.Repeat("\x03", 16) + "\xfd\xa0\x01\xfd\x1b\x02" // const, abs, lane 2
	step := w.Const(8) + w.Local(0) + w.Local(0) + w.Fill +
		w.Global(0) + w.Const(8) + w.Load8 + w.Add + w.Local(0) + w.Call(0) + w.Add + vector + w.Add + w.SetGlobal(0)
	return w.Module{
		Globals: 1,
		Funcs: []w.Func{
			{Params: w.I32, Results: w.I32, Body: recurse},
			{Name: "f", Params: w.I32, Results: w.I32, Body: "\x03\x40" + step + countDown + "\x0b" + w.Global(0)},
		},
		Sections: map[byte]w.Code{4: "\x01\x70\x00\x01", 9: "\x01\x00" + w.Const(0) + "\x0b\x01\x00", 0: "\x04note!"},
	}.Bytes()
}

func TestMeteredComputesTheSame(t *testing.T) {
	ctx := t.Context()
	m, err := Rewrite(sample())
	if err != nil {
		t.Fatal(err)
	}
	r := wazero.NewRuntime(ctx)
	defer r.Close(ctx)
	refuels := 0
	notLong := func(_, _, size uint32) { t.Errorf("the host was asked to move %d bytes", size) }
	_, err = r.NewHostModuleBuilder(HostModule).NewFunctionBuilder().
		WithFunc(func() int32 { refuels++; return 7 }).Export(RefuelImport).
		NewFunctionBuilder().WithFunc(notLong).Export(FillImport).
		NewFunctionBuilder().WithFunc(notLong).Export(CopyImport).Instantiate(ctx)
	if err != nil {
		t.Fatal(err)
	}
	run := func(wasm []byte, n uint64) uint32 {
		mod, err := r.Instantiate(ctx, wasm)
		if err != nil {
			t.Fatal(err)
		}
		out, err := mod.ExportedFunction("f").Call(ctx, n)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(out[0])
	}
	for _, n := range []uint64{1, 2, 63, 300} {
		if got, want := run(m.Metered, n), run(sample(), n); got != want {
			t.Errorf("f(%d) = %d, but %d without the meter", n, got, want)
		}
	}
	if refuels < 300*300/2/8 {
		t.Errorf("only %d refuels", refuels)
	}
}
