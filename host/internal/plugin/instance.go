package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/fair"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
)

// instance is one guest. It serves one call at a time.
type instance struct {
	sandbox
	log       *slog.Logger
	guest     context.Context // leads host functions to the sandbox
	module    api.Module
	memory    linearMemory
	functions map[string]api.Function // looked up once, since each owns a stack
	globals   []api.MutableGlobal
	stackUse  api.MutableGlobal
	idleSince time.Time
	stack     [2]uint64  // for the arguments and result of an export
	room      [2048]byte // for encoding a usual input
}

// image is the state that every call starts from.
type image struct {
	memory  memoryImage
	size    int
	globals []uint64
	world   world
}

// newInstance runs none of the guest's code.
func newInstance(c *code, limit int, log *slog.Logger) (*instance, error) {
	if need := int64(c.module.ExportedMemories()[exportMemory].Min()) * wasmPage; need > int64(limit) {
		return nil, fmt.Errorf("the module starts with %d KiB of memory, past its memory limit of %d KiB", need>>10, limit>>10)
	}
	mapped, err := mapAnonymous(limit)
	if err != nil {
		return nil, fmt.Errorf("reserving its memory: %w", err)
	}
	in := &instance{log: log, memory: linearMemory{mapped: mapped}, functions: map[string]api.Function{}}
	in.guest = context.WithValue(context.Background(), sandboxKey{}, &in.sandbox)
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return &in.memory })
	in.module, err = c.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.guest, allocator),
		c.module, wazero.NewModuleConfig().WithName("").WithStartFunctions())
	if err != nil {
		unmap(mapped)
		return nil, fmt.Errorf("the module cannot be instantiated: %s", quoted(err.Error()))
	}
	in.stackUse = in.module.ExportedGlobal(meter.StackExport).(api.MutableGlobal)
	for _, name := range c.globals {
		in.globals = append(in.globals, in.module.ExportedGlobal(name).(api.MutableGlobal))
	}
	return in, nil
}

func (in *instance) close() {
	_ = in.module.Close(in.guest) // it has no files to flush
	unmap(in.memory.mapped)
}

var errRefusedConfig = errors.New("it refused its config")

// initialize runs the guest's start function, _initialize and configure.
func (in *instance) initialize(c *code, config string) error {
	in.random.Seed(rand.Uint64(), rand.Uint64())
	for _, export := range []string{meter.StartExport, exportInitialize} {
		if c.has(export) {
			if _, err := in.call(export, 0, 0); err != nil {
				return err
			}
		}
	}
	if !c.has(exportConfigure) {
		return nil
	}
	text, err := in.exchange(exportConfigure, []byte(cmp.Or(config, "{}")))
	if text == nil {
		return err
	}
	return fmt.Errorf("%w: %s", errRefusedConfig, quoted(string(text[:min(len(text), maxOutput)])))
}

func (in *instance) capture(pages *pageMap) *image {
	img := &image{memory: pages.capture(in.memory.bytes()), size: in.memory.size, world: in.world}
	for _, global := range in.globals {
		img.globals = append(img.globals, global.Get())
	}
	return img
}

// adopt brings a new instance to the state of img.
func (in *instance) adopt(img *image) error {
	if _, ok := in.module.Memory().Grow(uint32((img.size - in.memory.size) / wasmPage)); !ok {
		return errors.New("its memory cannot grow to the size it had at load")
	}
	in.restoreRegisters(img)
	return img.memory.install(&in.memory)
}

// restore undoes a call. It cannot once memory has grown, since Wasm memory never shrinks.
func (in *instance) restore(img *image) bool {
	if in.memory.size != img.size {
		return false
	}
	img.memory.restore(&in.memory)
	in.restoreRegisters(img)
	return true
}

func (in *instance) restoreRegisters(img *image) {
	in.world = img.world
	for i, global := range in.globals {
		global.Set(img.globals[i])
	}
}

// run puts the guest calls in work under one deadline, and logs what they print.
func (in *instance) run(ctx context.Context, cores *fair.Semaphore, grant string, timeout time.Duration, work func() error) error {
	now := time.Now()
	in.caller, in.timeout, in.deadline = ctx, timeout, now.Add(timeout)
	in.cores, in.grant, in.sliceEnd = cores, grant, now.Add(slice)
	in.memory.refused = false
	err := work()
	in.endTurn()
	if err != nil && in.memory.refused {
		err = fmt.Errorf("it reached its memory limit of %d KiB, and then %w", len(in.memory.mapped)>>10, err)
	}
	if stderr := in.output[1]; err != nil && len(stderr) > 0 {
		err = fmt.Errorf("%w; it printed: %s", err, quoted(string(stderr)))
	}
	in.logOutput()
	in.caller = nil
	return err
}

func (in *instance) scrubOutput(scrub func(string) string) {
	for i, text := range in.output {
		if scrub != nil && len(text) > 0 {
			in.output[i] = []byte(scrub(string(text)))
		}
	}
}

// logOutput writes one record for each stream, so a flood of short lines stays small too.
func (in *instance) logOutput() {
	for i, stream := range [...]string{"stdout", "stderr"} {
		if text := in.output[i]; len(text) > 0 {
			in.log.Info("plugin output", "stream", stream, "text", diag.Visible(strings.TrimSpace(string(text))), "clipped", in.clipped[i])
			in.output[i], in.clipped[i] = text[:0], false
		}
	}
}

// exchange passes input to an export and returns its output, which is part of the guest's memory.
// It is nil if the export returns 0.
func (in *instance) exchange(export string, input []byte) ([]byte, error) {
	size := uint64(len(input))
	at, err := in.call(exportAlloc, size, 0)
	if err != nil {
		return nil, err
	}
	if !in.module.Memory().Write(uint32(at), input) {
		return nil, fmt.Errorf("%s returned room for %d bytes outside its memory", exportAlloc, size)
	}
	packed, err := in.call(export, uint64(uint32(at)), size)
	if err != nil || packed == 0 {
		return nil, err
	}
	output, ok := in.module.Memory().Read(uint32(packed>>32), uint32(packed))
	if !ok {
		return nil, fmt.Errorf("it returned %d bytes at %d, outside its memory", uint32(packed), packed>>32)
	}
	return output, nil
}

// call runs an export with as many of a and b as it takes.
func (in *instance) call(export string, a, b uint64) (uint64, error) {
	f := in.functions[export]
	if f == nil {
		if f = in.module.ExportedFunction(export); f == nil {
			return 0, fmt.Errorf("the module does not export %s", export)
		}
		in.functions[export] = f
	}
	in.stackUse.Set(0)
	in.stack = [2]uint64{a, b}
	if err := f.CallWithStack(in.guest, in.stack[:]); err != nil {
		return 0, fmt.Errorf("%s failed: %w", export, in.explain(err))
	}
	return in.stack[0], in.expired()
}

func (in *instance) explain(trap error) error {
	if in.stopped != nil {
		return in.stopped
	}
	if uint32(in.stackUse.Get()) > meter.MaxStack {
		return errors.New("stack overflow")
	}
	cause, _, _ := strings.Cut(trap.Error(), "\n") // the rest is a trace without names
	return errors.New(cause)
}
