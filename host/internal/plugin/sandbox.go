package plugin

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
)

// ticksPerCheck is how long a guest runs between looks at its deadline: 2 MiB of code or of memory moved.
const ticksPerCheck = 1 << 15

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
	output   [2][]byte // stdout and stderr
	stopped  error     // why the host ended the call
}

type sandboxKey struct{}

func (s *sandbox) expired() error {
	if time.Until(s.deadline) < 0 {
		return fmt.Errorf("it ran past its deadline of %v", s.timeout)
	}
	return s.caller.Err()
}

// stop unwinds the guest. wazero recovers the panic and fails the call.
func (s *sandbox) stop(cause error) {
	s.stopped = cause
	panic(cause)
}

func (s *sandbox) stopIfExpired() {
	if err := s.expired(); err != nil {
		s.stop(err)
	}
}

func enter(ctx context.Context) *sandbox {
	s := ctx.Value(sandboxKey{}).(*sandbox)
	s.stopIfExpired()
	return s
}

// provideMeter instantiates what a metered module imports.
func provideMeter(ctx context.Context, r wazero.Runtime) error {
	const i32 = api.ValueTypeI32
	bulk := []api.ValueType{i32, i32, i32}
	_, err := r.NewHostModuleBuilder(meter.HostModule).
		NewFunctionBuilder().WithGoFunction(api.GoFunc(refuel), nil, []api.ValueType{i32}).Export(meter.RefuelImport).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(fillMemory), bulk, nil).Export(meter.FillImport).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(copyMemory), bulk, nil).Export(meter.CopyImport).
		Instantiate(ctx)
	return err
}

func refuel(ctx context.Context, stack []uint64) {
	enter(ctx)
	stack[0] = ticksPerCheck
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
		s.stopIfExpired()
		done += copy(to[done:], to[:min(done, meter.MaxBulk)])
	}
}

func copyMemory(ctx context.Context, m api.Module, stack []uint64) {
	s := enter(ctx)
	to, from := s.span(m, stack[0], stack[2]), s.span(m, stack[1], stack[2])
	backwards := uint32(stack[0]) > uint32(stack[1]) // in case they overlap
	for done := 0; done < len(to); done += meter.MaxBulk {
		s.stopIfExpired()
		at, size := done, min(meter.MaxBulk, len(to)-done)
		if backwards {
			at = len(to) - done - size
		}
		copy(to[at:at+size], from[at:])
	}
}
