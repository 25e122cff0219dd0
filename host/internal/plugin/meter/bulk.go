package meter

// Go moves and clears its small structs with memory.copy and memory.fill, which wazero
// makes into calls, and which would each be charged by length. Where the length is a small
// constant, they become a few vector loads and stores instead, and are charged as code.
const (
	vectorSize  = 16
	maxUnrolled = 8 * vectorSize
)

// unrolled appends a short memory.copy, or a memory.fill with zeros, and reports whether it was one.
func (b *body) unrolled(isCopy bool) bool {
	size, known := b.constantAt(b.recent[1])
	if !known || size < vectorSize || size > maxUnrolled {
		return false
	}
	to, from, count := b.lengthLocal(), b.sourceLocal(), (size+vectorSize-1)/vectorSize
	access := func(out []byte, op byte, i int) []byte { // the last may overlap the one before
		return appendUint(append(out, opVector, op, 0), min(i*vectorSize, size-vectorSize))
	}
	if value, known := b.constantAt(b.recent[0]); !isCopy && (!known || value != 0) {
		return false
	}
	out := indexed(indexed(append(b.out, opDrop), opLocalSet, from), opLocalSet, to)
	for i := range count { // all loads come before any store, in case the two overlap
		if out = indexed(out, opLocalGet, to); isCopy {
			out = access(indexed(out, opLocalGet, from), vectorLoad, i)
		} else {
			out = append(out, opI32Const, 0, opVector, vectorSplat)
		}
	}
	for i := range count {
		out = access(out, vectorStore, count-1-i)
	}
	b.passed += int64(len(out) - len(b.out))
	b.out, b.peak = out, max(b.peak, b.height+count)
	return true
}

// constantAt is the value of the instruction at an offset, if that is an i32.const and not negative.
func (b *body) constantAt(at int) (value int, known bool) {
	r := reader{data: b.r.data, pos: at}
	if at == 0 || r.byte() != opI32Const {
		return 0, false
	}
	return int(r.u32()), r.data[r.pos-1]&0x40 == 0
}
