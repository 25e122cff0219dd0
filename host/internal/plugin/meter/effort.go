package meter

// Compilation cannot be interrupted, and wazero's time and memory grow with the
// square of a function's branches, and with branches times live values: 100 KB
// of empty ifs take many seconds. So the work is estimated, and bounded, first.
// The unit is roughly 8 ns; BenchmarkCostliestFunction checks the estimate.
const (
	maxFunctionEffort = 1 << 28
	maxModuleEffort   = 1 << 32

	// valueEffort is that of one byte of code, or of carrying one value into one block.
	valueEffort = 128
)

// shape is what makes a function costly to compile, or its frame large.
type shape struct {
	blocks int64 // basic blocks, with those that metering adds
	calls  int64
	passed int64 // parameters and results, over all calls and blocks
	// height is never less than the number of values on the operand stack.
	height, peak int
}

// effort is for a function of size bytes, in a module whose mutable globals are read again after each call.
func (s *shape) effort(size, locals, globals int) int64 {
	live := int64(locals + globals + s.peak)
	values := int64(size+globals) + s.passed + s.calls*int64(8+globals) + s.blocks*live
	return s.blocks*s.blocks + values*valueEffort
}

// arity is the number of parameters and results of a type.
type arity struct{ params, results int }

// move pops and pushes operands. Unreachable code may pop what is not there, hence the floor.
func (b *body) move(a arity) {
	floor := b.open[len(b.open)-1].floor
	b.height = max(floor, b.height-a.params) + a.results
	b.peak = max(b.peak, b.height)
}

// operands errs towards a higher stack, as for the vector instructions, which count as one push.
func operands(op byte) arity {
	switch {
	case op == opLocalGet, op == opGlobalGet, op == opRefNull, op == opMemorySize, op == opVector,
		op >= opI32Const && op <= opF64Const:
		return arity{results: 1}
	case op == opSelect, op == opSelectTyped, op >= opFirstStore && op <= opLastAccess:
		return arity{params: 2}
	case op == opLocalSet, op == opGlobalSet, op == opDrop, op == opIf, op == opBrIf, op == opCallIndirect, isBinary(op):
		return arity{params: 1}
	}
	return arity{}
}

// isBinary covers the comparisons, then the arithmetic of i32, i64, f32 and f64.
func isBinary(op byte) bool {
	return op >= 0x46 && op <= 0x66 && op != 0x50 ||
		op >= 0x6a && op <= 0x78 || op >= 0x7c && op <= 0x8a || op >= 0x92 && op <= 0x98 || op >= 0xa0 && op <= 0xa6
}

func (b *body) checkEffort(size int) {
	effort := b.effort(size, b.own, len(b.mutable)+addedGlobals)
	b.totalEffort += effort
	switch {
	case effort > maxFunctionEffort:
		b.r.fail("function %d has too many branches and variables to compile in reasonable time: split it, or inline less", b.imports+b.bodies-1)
	case b.totalEffort > maxModuleEffort:
		b.r.fail("the module has too much code to compile in reasonable time")
	}
}
