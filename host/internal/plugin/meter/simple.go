package meter

// A form is the operands of an instruction that metering leaves alone.
type form uint8

const (
	notSimple form = iota
	bare
	withLocal
	withGlobal
	withConstant
	withAddress
)

type simple struct {
	form
	pops, pushes uint8
}

// simples is by opcode, and never changes.
var simples = func() (table [256]simple) {
	for op := range table {
		a := operands(byte(op))
		table[op] = simple{formOf(byte(op)), uint8(a.params), uint8(a.results)}
	}
	return table
}()

func formOf(op byte) form {
	switch {
	case op >= opFirstNumeric && op <= opLastNumeric:
		return bare
	case op == opLocalGet, op == opLocalSet, op == opLocalTee:
		return withLocal
	case op == opGlobalGet, op == opGlobalSet:
		return withGlobal
	case op == opI32Const, op == opI64Const:
		return withConstant
	case op >= opFirstAccess && op <= opLastAccess:
		return withAddress
	}
	return notSimple
}

// copySimple copies a run of the commonest instructions at once, which is most
// of a module. It stops at anything unusual or wrong, and leaves that to instruction.
func (b *body) copySimple() {
	const longest = 5
	data, at := b.r.data, b.r.pos
	floor, height, peak := b.open[len(b.open)-1].floor, b.height, b.peak
	b.recent = [2]int{}
	for at+longest <= len(data) {
		code := (*[longest]byte)(data[at:])
		s := simples[code[0]]
		size := 0
		switch first := int(code[1]); {
		case s.form == bare:
			size = 1
		case s.form == withLocal && first < min(b.own, 0x80),
			s.form == withGlobal && first < min(b.globals, 0x80),
			s.form == withConstant && first < 0x80:
			size = 2
		case s.form == withConstant && code[2] < 0x80, s.form == withAddress && first < alignments && code[2] < 0x80:
			size = 3
		case s.form == withConstant && code[3] < 0x80, s.form == withAddress && first < alignments && code[3] < 0x80:
			size = 4
		}
		if size == 0 {
			break
		}
		b.recent, at = [2]int{b.recent[1], at}, at+size
		height = max(floor, height-int(s.pops)) + int(s.pushes)
		peak = max(peak, height)
	}
	b.out = append(b.out, data[b.r.pos:at]...)
	b.r.pos, b.height, b.peak = at, height, peak
}
