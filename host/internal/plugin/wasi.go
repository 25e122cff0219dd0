package plugin

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
)

// Guests get this file's WASI rather than wazero's, whose calls can run long
// on large arguments and whose file table would carry state between calls.

const (
	maxOutput  = 4 << 10 // per stream and call
	maxVectors = 1024    // buffers in one write, or subscriptions in one poll
	clockStep  = uint64(time.Millisecond)
)

type errno uint32

const (
	errnoOK      errno = 0
	errnoBadFile errno = 8
	errnoFault   errno = 21
	errnoInvalid errno = 28
)

// provideWASI instantiates the part of WASI that guest imports.
func provideWASI(ctx context.Context, r wazero.Runtime, guest wazero.CompiledModule) error {
	standard, err := wasi_snapshot_preview1.NewBuilder(r).Compile(ctx) // for its names and types only
	if err != nil {
		return err
	}
	defer standard.Close(ctx)
	known, wasi := standard.ExportedFunctions(), r.NewHostModuleBuilder(meter.WASI)
	for _, imported := range guest.ImportedFunctions() {
		module, name, _ := imported.Import()
		if module != meter.WASI {
			continue
		}
		f := known[name]
		if f == nil || signature(f) != signature(imported) {
			return fmt.Errorf("the module imports %.80q as %s, which WASI preview 1 does not have", name, signature(imported))
		}
		wasi.NewFunctionBuilder().WithGoModuleFunction(wasiFunction(name), f.ParamTypes(), f.ResultTypes()).Export(name)
	}
	_, err = wasi.Instantiate(ctx)
	return err
}

func wasiFunction(name string) api.GoModuleFunc {
	return func(ctx context.Context, m api.Module, stack []uint64) {
		stack[0] = uint64(enter(ctx).syscall(name, m.Memory(), stack))
	}
}

func (s *sandbox) syscall(name string, mem api.Memory, stack []uint64) errno {
	arg := func(i int) uint32 { return uint32(stack[i]) }
	switch name {
	case "args_get", "environ_get", "sched_yield":
		return errnoOK
	case "args_sizes_get", "environ_sizes_get":
		return faultUnless(mem.WriteUint32Le(arg(0), 0) && mem.WriteUint32Le(arg(1), 0))
	case "clock_res_get":
		return faultUnless(mem.WriteUint64Le(arg(1), clockStep))
	case "clock_time_get":
		s.clock += clockStep
		return faultUnless(mem.WriteUint64Le(arg(2), s.clock))
	case "random_get":
		return s.fillRandom(mem, arg(0), arg(1))
	case "fd_write":
		return s.write(mem, arg(0), arg(1), arg(2), arg(3))
	case "poll_oneoff":
		return poll(mem, arg(0), arg(1), arg(2), arg(3))
	case "proc_exit":
		s.stop(fmt.Errorf("it exited with status %d", arg(0)))
	}
	return errnoBadFile // the rest need a file or a socket
}

func faultUnless(ok bool) errno {
	if ok {
		return errnoOK
	}
	return errnoFault
}

func (s *sandbox) fillRandom(mem api.Memory, at, size uint32) errno {
	buffer, ok := mem.Read(at, size)
	for i := range buffer {
		if i%(64<<10) == 0 {
			s.checkpoint()
		}
		buffer[i] = byte(s.random.Uint64())
	}
	return faultUnless(ok)
}

// write keeps the start of each stream and pretends to have written the rest.
func (s *sandbox) write(mem api.Memory, fd, at, count, resultAt uint32) errno {
	if fd != 1 && fd != 2 {
		return errnoBadFile
	}
	count = min(count, maxVectors)
	vectors, ok := mem.Read(at, count*8)
	if !ok {
		return errnoFault
	}
	kept, written := &s.output[fd-1], uint32(0)
	for ; len(vectors) > 0; vectors = vectors[8:] {
		text, ok := mem.Read(binary.LittleEndian.Uint32(vectors), binary.LittleEndian.Uint32(vectors[4:]))
		if !ok {
			return errnoFault
		}
		*kept = append(*kept, text[:min(len(text), maxOutput-len(*kept))]...)
		s.clipped[fd-1] = len(*kept) == maxOutput
		written += uint32(len(text))
	}
	return faultUnless(mem.WriteUint32Le(resultAt, written))
}

// poll reports every subscription as due, so a guest never really sleeps.
func poll(mem api.Memory, in, out, count, resultAt uint32) errno {
	const subscriptionSize, eventSize = 48, 32
	if count == 0 || count > maxVectors {
		return errnoInvalid
	}
	subscriptions, readable := mem.Read(in, count*subscriptionSize)
	events, writable := mem.Read(out, count*eventSize)
	if !readable || !writable {
		return errnoFault
	}
	for i := range count {
		subscription := subscriptions[i*subscriptionSize:]
		var event [eventSize]byte
		copy(event[:8], subscription)                    // user data
		if event[10] = subscription[8]; event[10] != 0 { // not a clock
			event[8] = byte(errnoBadFile)
		}
		copy(events[i*eventSize:], event[:])
	}
	return faultUnless(mem.WriteUint32Le(resultAt, count))
}
