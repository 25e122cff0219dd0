package meter

import (
	"encoding/binary"
	"fmt"
	"math"
)

// reader decodes part of a module. After its first error it returns zeros, so
// callers check once, at the end.
type reader struct {
	data []byte // from the start of the module, so that pos is a file offset
	pos  int
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *reader) malformed(what string) {
	r.fail("the module is malformed near byte %d: %s", r.pos, what)
}

func (r *reader) refuse(feature string) {
	r.fail("the module uses %s, which plugins may not use", feature)
}

// failure is the error of a reader that should be used up. A nil reader has none.
func (r *reader) failure() error {
	if r == nil {
		return nil
	}
	if r.more() {
		r.malformed("bytes are left over")
	}
	return r.err
}

func (r *reader) more() bool { return r.err == nil && r.pos < len(r.data) }

func (r *reader) since(from int) []byte { return r.data[from:r.pos] }

func (r *reader) skip(n int) {
	if n > len(r.data)-r.pos {
		r.malformed("it ends early")
	} else {
		r.pos += n
	}
}

func (r *reader) byte() byte {
	if !r.more() {
		r.malformed("it ends early")
		return 0
	}
	r.pos++
	return r.data[r.pos-1]
}

func (r *reader) expect(want byte, otherwise string) {
	if r.byte() != want {
		r.refuse(otherwise)
	}
}

func (r *reader) u32() uint32 {
	if r.more() && r.data[r.pos] < 0x80 {
		r.pos++
		return uint32(r.data[r.pos-1])
	}
	v, n := binary.Uvarint(r.data[r.pos:])
	if r.err != nil || n <= 0 || n > 5 || v > math.MaxUint32 {
		r.malformed("bad integer")
		return 0
	}
	r.pos += n
	return uint32(v)
}

// skipInteger passes over a signed integer of at most size bytes.
func (r *reader) skipInteger(size int) {
	for range size {
		if r.byte() < 0x80 {
			return
		}
	}
	r.malformed("bad integer")
}

// index reads a number below count.
func (r *reader) index(count int, of string) int {
	v := r.u32()
	if uint64(v) >= uint64(count) {
		r.malformed(fmt.Sprintf("there is no %s %d", of, v))
		return 0
	}
	return int(v)
}

// atMost reads a number and holds it to a bound.
func (r *reader) atMost(bound int, of string) int {
	v := r.u32()
	if uint64(v) > uint64(bound) {
		r.fail("the module declares too many %s", of)
		return 0
	}
	return int(v)
}

// length reads the length of a vector, whose items take at least a byte each.
func (r *reader) length() int {
	v := r.u32()
	if uint64(v) > uint64(len(r.data)-r.pos) {
		r.malformed("it ends early")
		return 0
	}
	return int(v)
}

// sized reads a length, and returns a reader of that many bytes.
func (r *reader) sized() *reader {
	n := r.length()
	r.pos += n
	return &reader{data: r.data[:r.pos], pos: r.pos - n}
}

func (r *reader) name() string {
	n := r.length()
	r.pos += n
	return string(r.since(r.pos - n))
}

// Value types.
const (
	typeI32       = 0x7f
	typeF64       = 0x7c
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
)

func isValueType(t byte) bool {
	return t >= typeV128 && t <= typeI32 || t == typeFuncref || t == typeExternref
}

func (r *reader) valueType() byte {
	t := r.byte()
	if !isValueType(t) {
		r.refuse(fmt.Sprintf("typed references or garbage collection (type 0x%02x)", t))
	}
	return t
}

func appendUint(out []byte, v int) []byte { return binary.AppendUvarint(out, uint64(v)) }

func appendSized(out, content []byte) []byte {
	return append(appendUint(out, len(content)), content...)
}

// appendSigned appends v, which is below 2^27. Its width is fixed so that it can be patched.
func appendSigned(out []byte, v int) []byte {
	return append(out, byte(v)|0x80, byte(v>>7)|0x80, byte(v>>14)|0x80, byte(v>>21))
}

func appendConst(out []byte, v int) []byte { return appendSigned(append(out, opI32Const), v) }
