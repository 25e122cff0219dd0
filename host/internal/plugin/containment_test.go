package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/fair"
	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

// twice calls itself twice at each of 70 levels, with no loop.
func twice() w.Func {
	deeper := w.Local(0) + w.Const(1) + w.Sub + w.Call(0)
	return w.Func{Params: w.I32, Body: w.Local(0) + w.If(deeper+deeper)}
}

// printing makes a guest write text to stderr each time that it runs the returned code.
func printing(text string) (data string, code w.Code) {
	vector := "\x40\x00\x00\x00" + string([]byte{byte(len(text)), 0, 0, 0})
	return allow + strings.Repeat(" ", 56-len(allow)) + vector + text, w.Call(0, 2, 56, 1, 1024) + w.Drop
}

func TestRunawaysMeetTheDeadline(t *testing.T) {
	const all = 32 << 20
	runaways := map[string]w.Module{
		"loop":      w.Guest(allow, w.Forever("")),
		"recursion": w.Guest(allow, w.Call(0, 70), twice()),
		"fill":      w.Guest(allow, w.Forever(w.Const(0)+w.Const(1)+w.Const(all)+w.Fill)),
		"copy":      w.Guest(allow, w.Forever(w.Const(1)+w.Const(0)+w.Const(all-1)+w.Copy)),
		"grow":      w.Guest(allow, w.Forever(w.Const(0)+w.Grow+w.Drop)),
		"random":    w.Guest(allow, w.Forever(w.Call(0, 0, all)+w.Drop), wasi("random_get", 2)),
		"write":     w.Guest(allow, w.Forever(w.Call(0, 1, 64, all/8-8, 0)+w.Drop), wasi("fd_write", 4)),
		"poll":      w.Guest(allow, w.Forever(w.Call(0, 64, 64, all/64, 0)+w.Drop), wasi("poll_oneoff", 4)),
		"sleep":     w.Guest(allow, w.Const(64+28)+w.Const(99)+w.Store8+w.Forever(w.Call(0, 64, 512, 1, 0)+w.Drop), wasi("poll_oneoff", 4)),
	}
	eachEngine(t, func(t *testing.T, h *Host) {
		for name, m := range runaways {
			t.Run(name, func(t *testing.T) {
				m.Pages = all / wasmPage
				spec := specOf(m)
				spec.Timeout = 20 * time.Millisecond
				p := load(t, h, spec)
				defer p.Close()
				_, err := p.Check(t.Context(), &Input{})
				wantError(t, err, "past its deadline of 20ms")
			})
		}
	})
}

func TestFaultsFailTheCall(t *testing.T) {
	data, printPanic := printing("panic: boom\x1b[2J")
	faults := map[string]w.Module{
		"unreachable":               w.Guest(allow, w.Unreachable),
		"out of bounds":             w.Guest(allow, w.Const(-1)+w.Load8+w.Drop),
		"bounds memory access":      w.Guest(allow, w.Const(0)+w.Const(0)+w.Const(-1)+w.Fill),
		"stack overflow":            w.Guest(allow, w.Call(0), w.Func{Body: w.Call(0)}),
		"exited with status 0":      w.Guest(allow, w.Call(0, 0), w.Func{Name: "proc_exit", Params: w.I32}),
		"memory limit of 65536 KiB": w.Guest(allow, w.Forever(w.Const(16)+w.Grow+w.Const(1)+w.Add+"\x45"+w.If(w.Unreachable))),
		"outside its memory":        w.Guest(allow, w.Span(wasmPage-1, 2)+w.Return),
		"past the bound":            w.Guest(allow, w.Const(63)+w.Grow+w.Drop+w.Span(0, 4<<20)+w.Return),
		"verdict is malformed":      w.Guest("allow", ""),
		"it printed: panic: boom":   w.Guest(data, printPanic+w.Unreachable, wasi("fd_write", 4)),
	}
	eachEngine(t, func(t *testing.T, h *Host) {
		for want, m := range faults {
			p := load(t, h, specOf(m))
			for range 2 * defaultInstances { // a fault loses no permit
				v, err := p.Check(t.Context(), &Input{})
				wantError(t, err, want)
				if v.Decision != Deny || err != nil && strings.Contains(err.Error(), "\x1b") {
					t.Errorf("got %+v, %q", v, err)
				}
			}
		}
	})
}

// faultIn loads a hostile guest and, if it gets that far, calls it.
func faultIn(t *testing.T, h *Host, fault w.Fault, place string) error {
	spec := specOf(fault.In(place))
	if fault.Runaway {
		spec.Timeout = 10 * time.Millisecond
	}
	if h.loadTimeout = patient; !strings.HasPrefix(place, "check") {
		h.loadTimeout = spec.Timeout
	}
	p, err := h.Load(t.Context(), spec)
	if err != nil {
		return fmt.Errorf("at load: %w", err)
	}
	defer p.Close()
	_, err = p.judge(t.Context(), "toolgate_v1_"+place, &Input{})
	return err
}

func TestEveryFaultIsContainedEverywhere(t *testing.T) {
	eachEngine(t, func(t *testing.T, h *Host) {
		for _, place := range []string{"start", "_initialize", "configure", "check", "check_result"} {
			faults := append(w.Faults(), w.TableBomb())
			if strings.HasPrefix(place, "check") {
				faults = append(faults, w.BadAnswers()...)
			}
			for _, fault := range faults {
				t.Run(place+"/"+fault.Name, func(t *testing.T) { wantError(t, faultIn(t, h, fault, place), fault.Cause) })
			}
		}
		for _, answer := range w.BadAnswers() { // configure answers with text, not a verdict
			err := faultIn(t, h, answer, "configure")
			if wantError(t, err, "at load"); len(fmt.Sprint(err)) > 2*maxOutput {
				t.Errorf("%s: the error has %d bytes", answer.Name, len(err.Error()))
			}
		}
	})
}

func TestLongCallsOfOneGrantShareHalfTheCores(t *testing.T) {
	h := newHost(t, Options{})
	h.cores = fair.New(2)
	permit := h.cores.Take(t.Context(), "greedy", time.Time{})
	const countDown = "\x03\x40\x20\x00\x41\x01\x6b\x22\x00\x0d\x00\x0b"
	turns := 50_000_000 // far more than a slice
	if h.interprets {
		turns /= 50
	}
	p := load(t, h, specOf(w.Guest(allow, w.Call(0, turns), w.Func{Params: w.I32, Body: countDown})))
	greedy := make(chan error, 1)
	go func() {
		_, err := p.Check(t.Context(), &Input{Grant: "greedy"})
		greedy <- err
	}()
	for range 4 {
		mustAllow(t, p, &Input{Grant: "other"})
	}
	if len(greedy) > 0 {
		t.Error("a grant's long call ran while its share of the cores was taken")
	}
	h.cores.Release(permit)
	if err := <-greedy; err != nil {
		t.Error(err)
	}
	for _, grant := range []string{"greedy", "other"} {
		if h.cores.Take(t.Context(), grant, time.Now()) == nil {
			t.Errorf("the core of %s is still taken", grant)
		}
	}
}

func TestOutputIsCappedAndLogged(t *testing.T) {
	var log bytes.Buffer
	h := newHost(t, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	data, printLine := printing("a line\n")
	m := w.Guest(allow, strings.Repeat(printLine, 2000), wasi("fd_write", 4))
	m.Data = data
	mustAllow(t, load(t, h, specOf(m)), &Input{})
	if got := log.String(); !strings.Contains(got, "plugin=rule") || !strings.Contains(got, "a line") ||
		strings.Count(got, "a line") > maxOutput/7+1 || strings.Count(got, "\n") != 1 {
		t.Errorf("logged %.200q, %d bytes", got, len(got))
	}
}

func TestOneGrantLeavesRoomForOthers(t *testing.T) {
	// The guest spins if the tool has a name, which starts at byte 9 of the input.
	spin := w.Const(w.InputAt+9) + w.Load8 + w.Const('"') + w.Sub + w.If(w.Forever(""))
	p := load(t, newHost(t, Options{Instances: 2}), specOf(w.Guest(allow, spin)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := make(chan error, 4)
	for range cap(errs) {
		go func() {
			_, err := p.Check(ctx, &Input{Tool: "spin", Grant: "greedy"})
			errs <- err
		}()
	}
	for running := 0; running < cap(errs); {
		runtime.GC() // would never return if a spinning guest could not be interrupted
		p.pool.mu.Lock()
		running = p.pool.running
		p.pool.mu.Unlock()
	}
	mustAllow(t, p, &Input{Grant: "other"})
	p.Close() // running calls must outlive this
	cancel()
	for range cap(errs) {
		if err := <-errs; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want a cancellation", err)
		}
	}
}
