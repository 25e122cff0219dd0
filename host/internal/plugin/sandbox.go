package plugin

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/toolgate-mcp/toolgate/host/internal/fair"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
)

// How long a guest runs between looks at its deadline: 2 MiB of code or of memory
// moved. With a large memory it is 32 KiB, since every store may cost a page fault.
const (
	ticksPerCheck        = 1 << 15
	ticksWithLargeMemory = 1 << 9
	largeMemory          = 16 << 20
)

// slice is how long a call runs before it has to take turns with other long calls.
const slice = 2 * time.Millisecond

// world is all that a guest can observe outside itself. It is restored with the guest's memory.
type world struct {
	clock  uint64 // not the real time: it steps at each reading
	random rand.PCG
}

// sandbox is the host's side of one instance.
type sandbox struct {
	world
	caller   context.Context
	timeout  time.Duration
	deadline time.Time
	grant    string
	cores    *fair.Semaphore // shared by the long calls of all plugins
	core     *fair.Permit    // set while this call has one
	sliceEnd time.Time
	output   [2][]byte // stdout and stderr
	clipped  [2]bool
	stopped  error // why the host ended the call
}

type sandboxKey struct{}

func (s *sandbox) expired() error {
	if time.Until(s.deadline) <= 0 {
		return fmt.Errorf("it ran past its deadline of %v", s.timeout)
	}
	return s.caller.Err()
}

// stop unwinds the guest. wazero recovers the panic and fails the call.
func (s *sandbox) stop(cause error) {
	s.stopped = cause
	panic(cause)
}

// checkpoint is where a running guest is stopped, or made to wait for its turn.
func (s *sandbox) checkpoint() {
	if time.Until(s.sliceEnd) < 0 {
		s.takeTurn()
	}
	if err := s.expired(); err != nil {
		s.stop(err)
	}
}

// takeTurn keeps one grant's long calls to half of the cores. Left to Go's
// scheduler, a few spinning guests would delay every step of every other request.
func (s *sandbox) takeTurn() {
	s.endTurn()
	// This fails only once the call has expired, which the caller sees next.
	s.core = s.cores.Take(s.caller, s.grant, s.deadline)
	s.sliceEnd = time.Now().Add(slice)
}

func (s *sandbox) endTurn() {
	if s.core != nil {
		s.cores.Release(s.core)
		s.core = nil
	}
}

func enter(ctx context.Context) *sandbox {
	s := ctx.Value(sandboxKey{}).(*sandbox)
	s.checkpoint()
	return s
}

// provideMeter instantiates what a metered module imports.
func provideMeter(ctx context.Context, r wazero.Runtime) error {
	const i32 = api.ValueTypeI32
	bulk := []api.ValueType{i32, i32, i32}
	_, err := r.NewHostModuleBuilder(meter.HostModule).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(refuel), nil, []api.ValueType{i32}).Export(meter.RefuelImport).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(fillMemory), bulk, nil).Export(meter.FillImport).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(copyMemory), bulk, nil).Export(meter.CopyImport).
		Instantiate(ctx)
	return err
}

func refuel(ctx context.Context, m api.Module, stack []uint64) {
	enter(ctx)
	stack[0] = ticksPerCheck
	if m.Memory().Size() > largeMemory {
		stack[0] = ticksWithLargeMemory
	}
}

func (s *sandbox) span(m api.Module, at, size uint64) []byte {
	span, ok := m.Memory().Read(uint32(at), uint32(size))
	if !ok {
		s.stop(errors.New("out of bounds memory access"))
	}
	return span
}

func fillMemory(ctx context.Context, m api.Module, stack []uint64) {
	s := enter(ctx)
	to := s.span(m, stack[0], stack[2])
	to[0] = byte(stack[1])
	for done := 1; done < len(to); {
		s.checkpoint()
		done += copy(to[done:], to[:min(done, meter.MaxBulk)])
	}
}

func copyMemory(ctx context.Context, m api.Module, stack []uint64) {
	s := enter(ctx)
	to, from := s.span(m, stack[0], stack[2]), s.span(m, stack[1], stack[2])
	backwards := uint32(stack[0]) > uint32(stack[1]) // in case they overlap
	for done := 0; done < len(to); done += meter.MaxBulk {
		s.checkpoint()
		at, size := done, min(meter.MaxBulk, len(to)-done)
		if backwards {
			at = len(to) - done - size
		}
		copy(to[at:at+size], from[at:])
	}
}
