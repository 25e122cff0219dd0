// Package meter rewrites a Wasm module so that it cannot run for long, or
// recurse deeply, without the host having a say.
//
// The rewritten module counts ticks down at every function entry, loop header
// and bulk memory operation, and calls an imported host function when they run
// out. That call is where the host checks its deadline, and where the Go
// scheduler and garbage collector can interrupt compiled code. wazero's own
// WithCloseOnContextDone looks at loop headers only, so recursion escapes it.
package meter

import (
	"bytes"
	"errors"
	"fmt"
)

// Imports that the host must provide. Each may panic to stop the guest.
const (
	HostModule = "toolgate:meter"
	// RefuelImport, of type () -> i32, returns the number of ticks until its next call.
	RefuelImport = "refuel"
	// FillImport and CopyImport stand in for memory.fill and memory.copy of more
	// than MaxBulk bytes, since one instruction cannot be interrupted.
	FillImport = "fill"
	CopyImport = "copy"

	MaxBulk = 256 << 10
)

// The indexes of those imports.
const (
	refuelFunction = iota
	fillFunction
	copyFunction
	addedFunctions
)

// Exports that Rewrite adds.
const (
	// StartExport is the start function, if there was one. It no longer runs by itself.
	StartExport = "toolgate:start"
	// StackExport is the i32 global that counts stack use. The host zeroes it before
	// each call. After a trap, a value above MaxStack means that calls nested too deeply.
	StackExport = "toolgate:stack"
)

// WASI is the only module that a guest may import from.
const WASI = "wasi_snapshot_preview1"

// Bounds on what a module may declare. Each is time or memory that the runtime
// would spend outside the guest's limits.
const (
	MaxSize  = 32 << 20
	MaxStack = 16 << 20 // in the units of frameWeight

	maxTableEntries   = 1 << 17
	maxItems          = 1 << 17 // in one section
	maxDeclarations   = 1 << 11 // of types, imports, globals or exports
	maxFunctionSize   = 1 << 20
	maxParams         = 128
	maxResults        = 16
	maxFunctionLocals = 50_000
	maxModuleLocals   = 4 << 20
)

const header = "\x00asm\x01\x00\x00\x00"

// Module is a rewritten module.
type Module struct {
	Metered []byte
	// Plain is the original without its custom sections, and safe to decode.
	// Rewrite checks no types, so the host validates this before it runs Metered.
	Plain []byte
	// Globals names an added export for each mutable global of the guest.
	Globals []string
}

// Rewrite meters a module, or says what in it a plugin may not use.
func Rewrite(wasm []byte) (*Module, error) {
	if len(wasm) > MaxSize {
		return nil, fmt.Errorf("the module is larger than %d MiB", MaxSize>>20)
	}
	if !bytes.HasPrefix(wasm, []byte(header)) {
		return nil, errors.New("not a core WebAssembly module: build it for wasip1 or wasm32-unknown-unknown")
	}
	r := &reader{data: wasm, pos: len(header)}
	sections, plain := split(r)
	var w rewriter
	metered := append(make([]byte, 0, len(wasm)+len(wasm)/2), header...)
	for _, id := range sectionOrder {
		if r.err != nil {
			break
		}
		metered = w.appendSection(metered, id, sections)
		r.err = sections[id].failure()
	}
	if r.err != nil {
		return nil, r.err
	}
	return &Module{Metered: metered, Plain: plain, Globals: w.globalExports}, nil
}

// split finds a module's sections. It drops custom ones, whose indexes and
// offsets would be wrong after rewriting.
func split(r *reader) (map[byte]*reader, []byte) {
	sections := map[byte]*reader{}
	plain := append(make([]byte, 0, len(r.data)), header...)
	for r.more() {
		from := r.pos
		id, content := r.byte(), r.sized()
		switch {
		case id == customSection:
			continue
		case id == tagSection:
			r.refuse("exception handling")
		case id > tagSection || sections[id] != nil:
			r.malformed("unknown or repeated section")
		}
		sections[id] = content
		plain = append(plain, r.since(from)...)
	}
	// These gain entries, so they must exist.
	for _, id := range []byte{typeSection, importSection, globalSection, exportSection} {
		if sections[id] == nil {
			sections[id] = &reader{data: []byte{0}}
		}
	}
	return sections, plain
}
