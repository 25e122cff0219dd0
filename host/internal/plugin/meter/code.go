package meter

// A tick stands for up to 64 bytes of code run, or of memory moved.
const tickShift = 6

// growTicks uses up any fuel, so that the host sees each memory.grow at once.
const growTicks = 1 << 20

// blocksPerIf counts then, else and what follows.
const blocksPerIf = 3

func ticks(size int) int { return 1 + size>>tickShift }

// frameWeight estimates the stack that one call takes. Counting the size of the
// code covers spilled values, and bounds what can run while calls return.
func frameWeight(values, size int) int { return 256 + 16*values + size }

// body rewrites one function.
type body struct {
	*rewriter
	shape
	r    *reader
	out  []byte
	own  int // the guest's parameters and locals; three more are added
	open []block
	// recent is where the two instructions before this one start, or 0 for one that copySimple did not copy.
	recent [2]int
}

// block is an open block. A loop's cost is known only at its end, and is then written at costAt.
type block struct {
	arity
	floor        int // the height of the operand stack outside it
	costAt, from int
	dispatch     *dispatch // of a loop that starts with one
}

// stackLocal holds the stack use up to and including this call. It is written to
// the global before each call, so no way out of a function has to undo anything.
func (b *body) stackLocal() int  { return b.own }
func (b *body) lengthLocal() int { return b.own + 1 }
func (b *body) sourceLocal() int { return b.own + 2 }

func (w *rewriter) code(out []byte, section *reader) []byte {
	if w.imports+w.bodies == len(w.types) {
		section.malformed("a body has no function")
		return out
	}
	r := section.sized()
	size := len(r.data) - r.pos
	if size > maxFunctionSize {
		section.fail("function %d is larger than %d KiB", w.imports+w.bodies, maxFunctionSize>>10)
		return out
	}
	own := w.arities[w.types[w.imports+w.bodies]]
	b := body{rewriter: w, r: r, own: own.params, open: []block{{arity: own}}}
	w.bodies++

	head := b.declareLocals()
	b.out = w.scratch[:0]
	for len(b.open) > 0 && r.err == nil {
		b.copySimple()
		b.instruction()
	}
	w.scratch = b.out
	b.checkEffort(size)
	if err := r.failure(); err != nil {
		section.fail("%w", err)
	}
	if b.calls > 0 {
		head = b.appendStackCheck(head, frameWeight(b.own+b.peak, size))
	}
	head = b.appendCharge(appendConst(b.appendFuel(head), ticks(size)))
	return append(append(appendUint(out, len(head)+len(b.out)), head...), b.out...)
}

func (b *body) declareLocals() []byte {
	groups := b.r.length()
	from := b.r.pos
	for range groups {
		count := b.r.atMost(min(maxFunctionLocals-b.own, maxModuleLocals-b.locals), "locals")
		b.r.valueType()
		b.own += count
		b.locals += count
	}
	return append(append(appendUint(nil, groups+1), b.r.since(from)...), 3, typeI32)
}

func (b *body) instruction() {
	r := b.r
	from := r.pos
	op := r.byte()
	b.move(operands(op))
	switch op {
	case opCall:
		callee := r.index(len(b.types), "function")
		b.beforeCall(b.types[callee])
		b.out = indexed(b.out, op, callee+addedFunctions)
		return
	case opCallIndirect:
		b.beforeCall(r.index(len(b.arities), "type"))
		r.u32()
	case opBlock, opLoop, opIf:
		b.enter(b.blockType(r))
	case opBr:
		b.out = indexed(b.out, op, b.shortcut(r.index(len(b.open), "label")))
		return
	case opBrTable:
		labels := r.length() + 1
		for range labels {
			r.u32()
		}
		b.blocks += int64(labels)
	case opLocalGet, opLocalSet, opLocalTee:
		r.index(b.own, "local")
	case opMisc:
		b.misc(from)
		return
	default:
		b.skipOperands(r, op)
	}
	b.out = append(b.out, r.since(from)...)
	b.after(op)
}

func (b *body) misc(from int) {
	op := subOpcode(b.r)
	miscOperands(b.r, op)
	instruction := b.r.since(from)
	if (op == miscMemoryFill || op == miscMemoryCopy) && b.unrolled(op == miscMemoryCopy) {
		return
	}
	switch op {
	case miscMemoryFill:
		b.bulk(instruction, fillFunction)
	case miscMemoryCopy:
		b.bulk(instruction, copyFunction)
	case miscMemoryInit: // no longer than a data segment
		b.chargeLength()
		fallthrough
	default:
		b.out = append(b.out, instruction...)
	}
}

// bulk appends: if length > MaxBulk { call the host } else { instruction }.
func (b *body) bulk(instruction []byte, hostFunction byte) {
	b.chargeLength()
	b.blocks += blocksPerIf
	out := append(appendConst(indexed(b.out, opLocalGet, b.lengthLocal()), MaxBulk), opI32GtU, opIf)
	out = append(appendSigned(out, b.bulkType()), opCall, hostFunction, opElse)
	b.out = append(append(out, instruction...), opEnd)
}

func (b *body) enter(a arity) {
	b.open = append(b.open, block{arity: a, floor: b.height, from: b.r.pos})
	b.passed += int64(a.params + a.results)
	b.blocks++
}

func (b *body) after(op byte) {
	innermost := &b.open[len(b.open)-1]
	switch op {
	case opIf:
		b.blocks += blocksPerIf - 1
	case opBrIf:
		b.blocks++
	case opLoop:
		b.out = b.appendFuel(b.out)
		innermost.costAt = len(b.out)
		if innermost.params == 0 {
			innermost.dispatch = readDispatch(*b.r)
		}
		b.blocks++
		b.out = b.appendCharge(appendConst(b.out, 0))
	case opEnd:
		if innermost.costAt > 0 {
			copy(b.out[innermost.costAt:], appendConst(nil, ticks(b.r.pos-innermost.from)))
		}
		b.move(arity{params: b.height, results: innermost.results})
		b.open = b.open[:len(b.open)-1]
	case opMemoryGrow:
		b.out = b.appendCharge(appendConst(b.appendFuel(b.out), growTicks))
	}
}

func (b *body) beforeCall(typeIndex int) {
	if b.r.err != nil { // the type may not exist
		return
	}
	callee := b.arities[typeIndex]
	b.move(callee)
	b.calls++
	b.passed += int64(callee.params + callee.results)
	b.out = indexed(indexed(b.out, opLocalGet, b.stackLocal()), opGlobalSet, b.stackGlobal())
}

func (b *body) chargeLength() {
	out := indexed(b.out, opLocalTee, b.lengthLocal())
	out = indexed(b.appendFuel(out), opLocalGet, b.lengthLocal())
	b.out = b.appendCharge(append(out, opI32Const, tickShift, opI32ShrU, opI32Const, 1, opI32Add))
}

func (b *body) appendFuel(out []byte) []byte { return indexed(out, opGlobalGet, b.fuelGlobal()) }

// appendCharge follows the fuel and a cost: fuel -= cost; if fuel < 0 { fuel = refuel() }.
func (b *body) appendCharge(out []byte) []byte {
	b.blocks += blocksPerIf
	out = indexed(append(out, opI32Sub), opGlobalSet, b.fuelGlobal())
	out = append(b.appendFuel(out), opI32Const, 0, opI32LtS, opIf, emptyBlock, opCall, refuelFunction)
	return append(indexed(out, opGlobalSet, b.fuelGlobal()), opEnd)
}

// appendStackCheck appends: used = stack + weight; if used > MaxStack { stack = used; trap }.
func (b *body) appendStackCheck(out []byte, weight int) []byte {
	out = append(appendConst(indexed(out, opGlobalGet, b.stackGlobal()), weight), opI32Add)
	out = append(appendConst(indexed(out, opLocalTee, b.stackLocal()), MaxStack), opI32GtU, opIf, emptyBlock)
	out = indexed(indexed(out, opLocalGet, b.stackLocal()), opGlobalSet, b.stackGlobal())
	return append(out, opUnreachable, opEnd)
}

func indexed(out []byte, op byte, index int) []byte { return appendUint(append(out, op), index) }
