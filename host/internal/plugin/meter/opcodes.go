package meter

import "fmt"

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28
	opFirstStore   = 0x36
	opLastAccess   = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32LtS       = 0x48
	opI32GtU       = 0x4b
	opI32Add       = 0x6a
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMisc         = 0xfc
	opVector       = 0xfd
	opAtomic       = 0xfe

	emptyBlock = 0x40
)

// Instructions after opVector.
const (
	vectorLoad  = 0x00
	vectorStore = 0x0b
	vectorSplat = 0x11 // of an i32
)

// Instructions after opMisc. Those below miscMemoryInit are conversions.
const (
	miscMemoryInit = 8 + iota
	miscDataDrop
	miscMemoryCopy
	miscMemoryFill
	miscTableInit
	miscElemDrop
	miscTableCopy
	miscTableGrow
	miscTableSize
	miscTableFill
)

// skipOperands passes over the operands of an instruction that is copied as it
// is. Where a runtime might read an unusual encoding differently, and so see
// instructions that were never metered, only the usual one is accepted.
func (w *rewriter) skipOperands(r *reader, op byte) {
	switch op {
	case opUnreachable, opNop, opElse, opEnd, opReturn, opDrop, opSelect, opRefIsNull:
	case opBrIf, opTableGet:
		r.u32()
	case opSelectTyped:
		r.expect(1, "select with several results")
		r.valueType()
	case opGlobalGet, opGlobalSet:
		r.index(w.globals, "global")
	case opMemorySize, opMemoryGrow:
		memoryIndex(r)
	case opI32Const:
		r.skipInteger(5)
	case opI64Const:
		r.skipInteger(10)
	case opF32Const:
		r.skip(4)
	case opF64Const:
		r.skip(8)
	case opRefNull:
		r.valueType()
	case opVector:
		vectorOperands(r)
	default:
		if op >= opFirstAccess && op <= opLastAccess {
			memoryAccess(r)
		} else if op < opFirstNumeric || op > opLastNumeric {
			r.refuse(featureOf(op))
		}
	}
}

func featureOf(op byte) string {
	switch op {
	case 0x06, 0x07, 0x08, 0x09, 0x0a, 0x18, 0x19, 0x1f:
		return "exception handling"
	case 0x12, 0x13:
		return "tail calls"
	case 0x14, 0x15, 0xd3, 0xd4, 0xd5, 0xd6, 0xfb:
		return "typed references or garbage collection"
	case opTableSet:
		return "table.set"
	case opRefFunc: // wazero allocates for each one, outside the memory limit
		return "ref.func"
	case opAtomic:
		return "threads"
	}
	return fmt.Sprintf("the unknown opcode 0x%02x", op)
}

func (w *rewriter) blockType(r *reader) arity {
	if !r.more() {
		return arity{}
	}
	switch first := r.data[r.pos]; {
	case first == emptyBlock:
		r.pos++
	case first&0xc0 == 0x40: // a negative number in one byte
		r.valueType()
		return arity{results: 1}
	default:
		if index := r.index(len(w.arities), "type"); r.err == nil {
			return w.arities[index]
		}
	}
	return arity{}
}

func memoryIndex(r *reader) { r.expect(0, "multiple memories") }

// alignments is how many a load or store may choose from.
const alignments = 8

func memoryAccess(r *reader) {
	r.index(alignments, "alignment")
	r.u32()
}

// subOpcode reads the second part of a prefixed opcode, in its shortest form.
func subOpcode(r *reader) uint32 {
	from := r.pos
	op := r.u32()
	if r.pos-from > 1 && r.data[r.pos-1] == 0 {
		r.malformed("an opcode is padded")
	}
	return op
}

func miscOperands(r *reader, op uint32) {
	switch op {
	case miscMemoryInit:
		r.u32()
		memoryIndex(r)
	case miscMemoryCopy:
		memoryIndex(r)
		memoryIndex(r)
	case miscMemoryFill:
		memoryIndex(r)
	case miscTableSize:
		r.u32()
	case miscDataDrop, miscTableInit, miscElemDrop, miscTableCopy, miscTableGrow, miscTableFill:
		// They change state that the host can neither bound nor restore.
		r.refuse(map[uint32]string{
			miscDataDrop: "data.drop", miscTableInit: "table.init", miscElemDrop: "elem.drop",
			miscTableCopy: "table.copy", miscTableGrow: "table.grow", miscTableFill: "table.fill",
		}[op])
	default:
		if op > miscTableFill {
			r.refuse(fmt.Sprintf("the unknown opcode 0xfc %d", op))
		}
	}
}

func vectorOperands(r *reader) {
	switch op := subOpcode(r); {
	case op <= 11, op == 92, op == 93: // loads and stores
		memoryAccess(r)
	case op == 12, op == 13: // v128.const, i8x16.shuffle
		r.skip(16)
	case op >= 21 && op <= 34: // extracting and replacing a lane
		r.skip(1)
	case op >= 84 && op <= 91: // loading and storing a lane
		memoryAccess(r)
		r.skip(1)
	case op > 0xff:
		r.refuse("relaxed SIMD")
	}
}
