package wasmtest

import "strings"

// Fault is one way for a guest to misbehave.
type Fault struct {
	Name string
	// Cause is part of the error that the operator gets.
	Cause string
	// Runaway is set if only a deadline ends it.
	Runaway bool

	code    Code
	helpers []Func
}

// PanicText is what the fault "panic" prints to stderr before it traps.
const PanicText = "panic: boom"

// The start of a hostile guest's memory: an allowing verdict, then at vectorAt a buffer for fd_write.
const (
	allowing = `{"decision":"allow"}`
	vectorAt = 56
)

func hostileData() string {
	vector := "\x40\x00\x00\x00" + string([]byte{byte(len(PanicText)), 0, 0, 0})
	return allowing + strings.Repeat(" ", vectorAt-len(allowing)) + vector + PanicText
}

// Faults lists what a guest can do wrong wherever its code runs.
func Faults() []Fault {
	const late, equalsZero = "past its deadline", "\x45"
	wasi := func(name string) []Func {
		return []Func{{Name: name, Params: strings.Repeat(I32, 4), Results: I32}}
	}
	deeper := Local(0) + Const(1) + Sub + Call(0)
	printText := Call(0, 2, vectorAt, 1, 1024) + Drop
	sleepForYears := Const(128+31) + Const(1) + Store8 + Call(0, 128, 512, 1, 1024) + Drop
	return []Fault{
		{"loop", late, true, Forever(""), nil},
		{"loop-free recursion", late, true, Call(0, 70), []Func{{Params: I32, Body: Local(0) + If(deeper+deeper)}}},
		{"sleep", late, true, Forever(sleepForYears), wasi("poll_oneoff")},
		{"output flood", late, true, Forever(printText), wasi("fd_write")},
		{"deep recursion", "stack overflow", false, Call(0), []Func{{Body: Call(0)}}},
		{"memory bomb", "reached its memory limit", false, Forever(Const(16) + Grow + Const(1) + Add + equalsZero + If(Unreachable)), nil},
		{"trap", "unreachable", false, Unreachable, nil},
		{"panic", "it printed: " + PanicText, false, printText + Unreachable, wasi("fd_write")},
		{"exit", "exited with status 0", false, Call(0, 0), []Func{{Name: "proc_exit", Params: I32}}},
		{"pointer out of range", "out of bounds", false, Const(-1) + Load8 + Drop, nil},
	}
}

// TableBomb is refused at load, wherever its code is.
func TableBomb() Fault {
	const nullRef, tableGrow = "\xd0\x70", "\xfc\x0f\x00"
	return Fault{Name: "table bomb", Cause: "table.grow", code: Forever(nullRef + Const(1<<20) + tableGrow + Drop)}
}

// In is a plugin that commits the fault in one place: "start", "_initialize",
// or a hook such as "check". Otherwise it allows.
func (f Fault) In(place string) Module {
	m := Guest(allowing, "", f.helpers...)
	m.Data = hostileData()
	m.Sections = map[byte]Code{4: "\x01\x70\x00\x01"} // one table
	switch place {
	case "start":
		m.Sections[8] = Uint(len(m.Funcs))
		m.Funcs = append(m.Funcs, Func{Body: f.code})
	case "_initialize":
		m.Funcs = append(m.Funcs, Func{Name: place, Body: f.code})
	case "check":
		m.Funcs[len(m.Funcs)-1] = Hook(place, f.code+Span(0, len(allowing)))
	case "configure":
		m.Funcs = append(m.Funcs, Hook(place, f.code+Const64(0)))
	default:
		m.Funcs = append(m.Funcs, Hook(place, f.code+Span(0, len(allowing))))
	}
	return m
}

// BadAnswers lists what a hook can wrongly return.
func BadAnswers() []Fault {
	return []Fault{
		{Name: "answer out of range", Cause: "outside its memory", code: Span(64<<10-1, 2) + Return},
		{Name: "huge verdict", Cause: "past the bound", code: Const(63) + Grow + Drop + Span(0, 4<<20) + Return},
		{Name: "malformed verdict", Cause: "verdict is malformed", code: Span(0, 5) + Return},
	}
}

// Printing is a plugin that prints PanicText to stderr, and allows.
func Printing() Module {
	write := Func{Name: "fd_write", Params: strings.Repeat(I32, 4), Results: I32}
	return Fault{code: Call(0, 2, vectorAt, 1, 1024) + Drop, helpers: []Func{write}}.In("check")
}
