package meter

import (
	"fmt"
	"strconv"
)

const (
	customSection = iota
	typeSection
	importSection
	functionSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
	tagSection
)

// sectionOrder leaves out the start section, which becomes an export.
var sectionOrder = [...]byte{
	typeSection, importSection, functionSection, tableSection, memorySection, globalSection,
	exportSection, elementSection, dataCountSection, codeSection, dataSection,
}

// Kinds of import and export.
const (
	kindFunction = 0
	kindGlobal   = 3
)

// addedGlobals are the fuel and the stack use.
const addedGlobals = 2

// rewriter holds what earlier sections declared. The added imports come
// first, so every function index moves up. All else is appended,
// and an index that would reach an addition is refused.
type rewriter struct {
	arities       []arity // by type
	imports       int
	types         []int // by function, imports first
	globals       int
	mutable       []int
	globalExports []string
	tableEntries  int
	bodies        int
	locals        int
	elements      int
	totalEffort   int64
	scratch       []byte // holds one function at a time
}

func (w *rewriter) refuelType() int  { return len(w.arities) }
func (w *rewriter) bulkType() int    { return len(w.arities) + 1 }
func (w *rewriter) fuelGlobal() int  { return w.globals }
func (w *rewriter) stackGlobal() int { return w.globals + 1 }

func (w *rewriter) appendSection(out []byte, id byte, sections map[byte]*reader) []byte {
	if sections[id] == nil {
		return out
	}
	if what, few := fewItems[id]; few {
		peek := *sections[id]
		peek.atMost(maxDeclarations, what)
		sections[id].err = peek.err
	}
	return appendSized(append(out, id), w.section(id, sections[id], sections[startSection]))
}

// fewItems names the sections that wazero goes through again for each function.
var fewItems = map[byte]string{typeSection: "types", importSection: "imports", globalSection: "globals", exportSection: "exports"}

func (w *rewriter) section(id byte, r, start *reader) []byte {
	switch id {
	case typeSection:
		refuelAndBulk := []byte{0x60, 0, 1, typeI32, 0x60, 3, typeI32, typeI32, typeI32, 0}
		return append(vector(r, 2, nil, copied(w.signature)), refuelAndBulk...)
	case importSection:
		added := hostImport(nil, RefuelImport, w.refuelType())
		added = hostImport(hostImport(added, FillImport, w.bulkType()), CopyImport, w.bulkType())
		return vector(r, addedFunctions, added, copied(w.importEntry))
	case functionSection:
		return vector(r, 0, nil, copied(w.function))
	case tableSection:
		return vector(r, 0, nil, copied(w.table))
	case memorySection:
		return vector(r, 0, nil, copied(memory))
	case globalSection:
		counter := []byte{typeI32, 1, opI32Const, 0, opEnd}
		return append(append(vector(r, addedGlobals, nil, w.global), counter...), counter...)
	case exportSection:
		added, count := w.addedExports(r, start)
		return vector(r, count, added, w.export)
	case elementSection:
		return vector(r, 0, nil, w.element)
	case dataCountSection:
		return appendUint(nil, r.atMost(maxItems, "data segments"))
	case codeSection:
		return vector(r, 0, nil, w.code)
	default:
		return vector(r, 0, nil, copied(w.data))
	}
}

// An item reads one entry of a vector and appends its new form.
type item func(out []byte, r *reader) []byte

// vector rewrites a vector that gains added entries, of which first come first.
func vector(r *reader, added int, first []byte, each item) []byte {
	count := r.atMost(maxItems, "entries in one section")
	out := append(appendUint(make([]byte, 0, (len(r.data)-r.pos)*3/2), count+added), first...)
	for i := 0; i < count && r.err == nil; i++ {
		out = each(out, r)
	}
	return out
}

func copied(check func(*reader)) item {
	return func(out []byte, r *reader) []byte {
		from := r.pos
		check(r)
		return append(out, r.since(from)...)
	}
}

func (w *rewriter) signature(r *reader) {
	r.expect(0x60, "garbage collection types")
	params := r.atMost(maxParams, "parameters for one function")
	for range params {
		r.valueType()
	}
	results := r.atMost(maxResults, "results for one function")
	for range results {
		r.valueType()
	}
	w.arities = append(w.arities, arity{params, results})
}

func hostImport(out []byte, name string, typeIndex int) []byte {
	out = appendSized(appendSized(out, []byte(HostModule)), []byte(name))
	return appendUint(append(out, kindFunction), typeIndex)
}

func (w *rewriter) importEntry(r *reader) {
	module, name := r.name(), r.name()
	if r.byte() != kindFunction || module != WASI {
		r.fail("the module imports %.80q from %.80q, but plugins may import only functions of %s", name, module, WASI)
	}
	w.function(r)
	w.imports++
}

func (w *rewriter) function(r *reader) {
	w.types = append(w.types, r.index(len(w.arities), "type"))
}

func (w *rewriter) functionIndex(out []byte, r *reader) []byte {
	return appendUint(out, r.index(len(w.types), "function")+addedFunctions)
}

func (w *rewriter) table(r *reader) {
	r.valueType()
	w.tableEntries += limits(r, maxTableEntries-w.tableEntries, fmt.Sprintf("table entries (the bound is %d)", maxTableEntries))
}

func memory(r *reader) { limits(r, 1<<16, "memory pages") }

// limits returns the initial size of a table or memory.
func limits(r *reader, bound int, of string) int {
	flags := r.byte()
	if flags > 1 {
		r.refuse("threads or 64-bit memory")
	}
	initial := r.atMost(bound, of)
	if flags == 1 {
		r.u32()
	}
	return initial
}

func (w *rewriter) global(out []byte, r *reader) []byte {
	kind, mutable := r.valueType(), r.byte()
	if mutable != 0 {
		if kind < typeF64 { // the host could not restore it between calls
			r.refuse("a mutable global of vector or reference type")
		}
		w.mutable = append(w.mutable, w.globals)
	}
	w.globals++
	return w.constant(append(out, kind, mutable), r)
}

// constant rewrites a constant expression.
func (w *rewriter) constant(out []byte, r *reader) []byte {
	from := r.pos
	switch op := r.byte(); op {
	case opRefFunc:
		out = w.functionIndex(append(out, op), r)
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull, opVector:
		w.skipOperands(r, op)
		out = append(out, r.since(from)...)
	default:
		r.refuse("extended constant expressions")
	}
	r.expect(opEnd, "extended constant expressions")
	return append(out, opEnd)
}

func (w *rewriter) addedExports(r, start *reader) (out []byte, count int) {
	add := func(name string, kind byte) {
		out = append(appendSized(out, []byte(name)), kind)
		count++
	}
	add(StackExport, kindGlobal)
	out = appendUint(out, w.stackGlobal())
	for _, index := range w.mutable {
		name := "toolgate:global" + strconv.Itoa(index)
		w.globalExports = append(w.globalExports, name)
		add(name, kindGlobal)
		out = appendUint(out, index)
	}
	if start != nil {
		add(StartExport, kindFunction)
		out = w.functionIndex(out, start)
		r.err = start.failure()
	}
	return out, count
}

func (w *rewriter) export(out []byte, r *reader) []byte {
	name, kind := r.name(), r.byte()
	out = append(appendSized(out, []byte(name)), kind)
	switch kind {
	case kindFunction:
		return w.functionIndex(out, r)
	case kindGlobal:
		return appendUint(out, r.index(w.globals, "global"))
	default:
		return appendUint(out, r.index(maxItems, "table or memory"))
	}
}

func (w *rewriter) element(out []byte, r *reader) []byte {
	const passive, explicit, expressions = 1, 2, 4
	flags := r.index(8, "element segment kind")
	out = appendUint(out, flags)
	if flags&passive == 0 {
		if flags&explicit != 0 {
			out = appendUint(out, r.index(maxItems, "table"))
		}
		out = w.constant(out, r)
	}
	if flags&(passive|explicit) != 0 {
		kind := r.byte()
		if kind != kindFunction && !isValueType(kind) {
			r.refuse("typed references")
		}
		out = append(out, kind)
	}
	each := w.functionIndex
	if flags&expressions != 0 {
		each = w.constant
	}
	count := r.atMost(maxTableEntries-w.elements, "table elements")
	w.elements += count
	out = appendUint(out, count)
	for range count {
		out = each(out, r)
	}
	return out
}

func (w *rewriter) data(r *reader) {
	const passive, explicit = 1, 2
	flags := r.index(3, "data segment kind")
	if flags == explicit {
		r.u32()
	}
	if flags != passive {
		var discard [32]byte
		w.constant(discard[:0], r)
	}
	r.skip(r.length())
}
