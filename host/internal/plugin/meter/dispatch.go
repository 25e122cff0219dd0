package meter

// Go compiles a function to one loop that starts with a br_table, and every jump to:
// put the target's number in a local, and go round. That would be charged as a pass
// through the whole function, and is slow besides. So a jump that leads forwards
// is sent straight to its target. It is paid for, since each pass of a loop is
// charged for all of the loop's code.

// dispatch is the start of such a loop: some blocks, local.get and br_table.
type dispatch struct {
	local  uint32
	labels []uint32
	blocks int
}

// readDispatch looks at the start of a loop, and returns nil if it is of another form.
func readDispatch(r reader) *dispatch {
	d, op := dispatch{}, r.byte()
	for ; op == opBlock; op = r.byte() {
		if d.blocks++; r.byte() != emptyBlock {
			return nil
		}
	}
	if d.local = r.u32(); op != opLocalGet || r.byte() != opBrTable {
		return nil
	}
	for range r.length() {
		d.labels = append(d.labels, r.u32())
	}
	return new(d)
}

// shortcut is a label that does here what a br to label does.
func (b *body) shortcut(label int) int {
	loop := b.open[len(b.open)-1-label:]
	d, set := loop[0].dispatch, reader{data: b.r.data, pos: b.recent[1]}
	target, known := b.constantAt(b.recent[0])
	if d == nil || !known || target >= len(d.labels) || set.byte() != opLocalSet || set.u32() != d.local {
		return label
	}
	depth := int64(d.blocks) - int64(d.labels[target]) // of the target's block, within the loop
	if depth < 1 || depth > int64(label) || loop[depth].from != loop[0].from+2*int(depth) {
		return label // that block has ended, so the jump leads backwards
	}
	return label - int(depth)
}
