// Package wasmtest assembles small Wasm guests, so that tests need no toolchain but Go.
package wasmtest

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// Code is a run of instructions, or other bytes of a module.
type Code = string

// Value types, and instructions without operands.
const (
	I32, I64 Code = "\x7f", "\x7e"

	Unreachable Code = "\x00"
	Drop        Code = "\x1a"
	Return      Code = "\x0f"
	Load8       Code = "\x2d\x00\x00"
	Store8      Code = "\x3a\x00\x00"
	Grow        Code = "\x40\x00"
	Fill        Code = "\xfc\x0b\x00"
	Copy        Code = "\xfc\x0a\x00\x00"
	Add         Code = "\x6a"
	Sub         Code = "\x6b"
)

// Uint is n in unsigned LEB128.
func Uint(n int) Code { return Code(binary.AppendUvarint(nil, uint64(n))) }

func signed(n int64) Code {
	if n >= -64 && n < 64 {
		return Code([]byte{byte(n) & 0x7f})
	}
	return Code([]byte{byte(n) | 0x80}) + signed(n>>7)
}

// Const is i32.const.
func Const(n int) Code { return "\x41" + signed(int64(n)) }

// Const64 is i64.const.
func Const64(n int64) Code { return "\x42" + signed(n) }

// Span is the i64 by which a guest points to its output.
func Span(at, size int) Code { return Const64(int64(at)<<32 | int64(size)) }

// Call calls a function with constant arguments.
func Call(index int, args ...int) (code Code) {
	for _, arg := range args {
		code += Const(arg)
	}
	return code + "\x10" + Uint(index)
}

// Local is local.get.
func Local(index int) Code { return "\x20" + Uint(index) }

// Global is global.get.
func Global(index int) Code { return "\x23" + Uint(index) }

// SetGlobal is global.set.
func SetGlobal(index int) Code { return "\x24" + Uint(index) }

// If runs body if the top of the stack is not zero.
func If(body Code) Code { return "\x04\x40" + body + "\x0b" }

// Forever repeats body.
func Forever(body Code) Code { return "\x03\x40" + body + "\x0c\x00\x0b" }

// Func is a function. With no Body it is imported, from WASI unless From is set.
type Func struct {
	Name, From      string // a defined function is exported if it has a Name
	Params, Results Code
	Locals          int // of type i32
	Body            Code
}

// Module is a module with one exported memory. Function i has type i.
type Module struct {
	Funcs   []Func // imports first
	Pages   int    // default 1
	Globals int    // mutable, of type i32
	Data    string // at address 0
	// Sections are further sections, or replacements, by id.
	Sections map[byte]Code
}

// InputAt is where the allocator of a Guest puts the input.
const InputAt = 32 << 10

// Hook is an export of the type that check, check_result and configure have.
func Hook(name string, body Code) Func {
	return Func{Name: "toolgate_v1_" + name, Params: I32 + I32, Results: I64, Body: body}
}

// Guest is a plugin whose check runs body and then answers with verdict. The
// other functions come first, so their indexes count from 0.
func Guest(verdict string, body Code, others ...Func) Module {
	alloc := Func{Name: "toolgate_v1_alloc", Params: I32, Results: I32, Body: Const(InputAt)}
	return Module{Data: verdict, Funcs: slices.Concat(others, []Func{alloc, Hook("check", body+Span(0, len(verdict)))})}
}

func sized(content Code) Code { return Uint(len(content)) + content }

func vector(items ...Code) Code { return Uint(len(items)) + strings.Join(items, "") }

// Bytes is the module in binary form.
func (m Module) Bytes() []byte {
	var types, imports, functions, bodies []Code
	exports := []Code{sized("memory") + "\x02\x00"}
	for i, f := range m.Funcs {
		types = append(types, "\x60"+sized(f.Params)+sized(f.Results))
		if f.Body == "" {
			imports = append(imports, sized(cmp.Or(f.From, "wasi_snapshot_preview1"))+sized(f.Name)+"\x00"+Uint(i))
			continue
		}
		functions = append(functions, Uint(i))
		bodies = append(bodies, sized(vector(Uint(f.Locals)+I32)+f.Body+"\x0b"))
		if f.Name != "" {
			exports = append(exports, sized(f.Name)+"\x00"+Uint(i))
		}
	}
	sections := map[byte]Code{
		1: vector(types...), 2: vector(imports...), 3: vector(functions...),
		5: vector("\x00" + Uint(cmp.Or(m.Pages, 1))),
		6: vector(slices.Repeat([]Code{I32 + "\x01" + Const(0) + "\x0b"}, m.Globals)...),
		7: vector(exports...), 10: vector(bodies...),
		11: vector("\x00" + Const(0) + "\x0b" + sized(m.Data)),
	}
	out := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 10, 11, 0} {
		if content := cmp.Or(m.Sections[id], sections[id]); content != "" {
			out = append(append(out, id), sized(content)...)
		}
	}
	return out
}
