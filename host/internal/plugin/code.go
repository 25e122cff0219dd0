package plugin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"golang.org/x/sys/unix"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin/meter"
)

// code is a metered and compiled module. Each has a runtime of its own, so
// that closing it leaves nothing behind.
type code struct {
	runtime   wazero.Runtime
	cache     wazero.CompilationCache // nil if there is none
	module    wazero.CompiledModule
	functions map[string]api.FunctionDefinition // exported
	globals   []string                          // exports of the mutable ones

	digest string
	users  int // guarded by Host.mu
}

// canCompile reports whether wazero can generate machine code here, which
// systemd's MemoryDenyWriteExecute, for one, forbids.
func canCompile() bool {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return false
	}
	page, err := mapAnonymous(1)
	if err != nil {
		return false
	}
	defer unmap(page)
	return unix.Mprotect(page, unix.PROT_READ|unix.PROT_EXEC) == nil
}

func (h *Host) compile(ctx context.Context, digest string, wasm []byte) (*code, error) {
	m, err := meter.Rewrite(wasm)
	if err != nil {
		return nil, err
	}
	if h.cache.has(digest) {
		if c, err := h.build(ctx, m, h.cache.dir(digest)); err == nil {
			return c, nil
		}
		h.cache.remove(digest) // damaged, since it once loaded
	}
	if err := validate(ctx, m.Plain); err != nil {
		return nil, err
	}
	dir, err := h.cache.add(digest)
	if err != nil {
		h.log.Warn("compiled plugins cannot be cached, so they load more slowly", "error", err)
	}
	c, err := h.build(ctx, m, dir)
	if err != nil && dir != "" { // the disk may be full
		h.cache.remove(digest)
		return h.build(ctx, m, "")
	}
	return c, err
}

// validate uses the interpreter, which checks the same rules as the compiler in a fraction of the time.
func validate(ctx context.Context, wasm []byte) error {
	r := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter())
	defer r.Close(ctx)
	_, err := compileModule(ctx, r, wasm)
	return err
}

func compileModule(ctx context.Context, r wazero.Runtime, wasm []byte) (m wazero.CompiledModule, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the module cannot be compiled: %v", cause)
		}
	}()
	if m, err = r.CompileModule(ctx, wasm); err != nil {
		return nil, fmt.Errorf("the module is invalid: %s", quoted(err.Error()))
	}
	return m, nil
}

func (h *Host) build(ctx context.Context, m *meter.Module, cacheDir string) (_ *code, err error) {
	c := &code{globals: m.Globals}
	config := wazero.NewRuntimeConfig()
	if h.interprets {
		config = wazero.NewRuntimeConfigInterpreter()
	}
	if cacheDir != "" {
		if c.cache, err = wazero.NewCompilationCacheWithDir(cacheDir); err != nil {
			return nil, err
		}
		config = config.WithCompilationCache(c.cache)
	}
	c.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	if c.module, err = compileModule(ctx, c.runtime, m.Metered); err != nil {
		return nil, err
	}
	c.functions = c.module.ExportedFunctions()
	if err := c.checkExports(); err != nil {
		return nil, err
	}
	if err := provideMeter(ctx, c.runtime); err != nil {
		return nil, err
	}
	if err := provideWASI(ctx, c.runtime, c.module); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *code) has(export string) bool { return c.functions[export] != nil }

func (c *code) checkExports() error {
	const exchange = "(i32, i32) -> (i64)"
	for _, want := range []struct {
		name, signature string
		required        bool
	}{
		{exportCheck, exchange, true},
		{exportAlloc, "(i32) -> (i32)", true},
		{exportConfigure, exchange, false},
		{exportCheckResult, exchange, false},
		{exportInitialize, "() -> ()", false},
	} {
		f := c.functions[want.name]
		if f == nil && want.required {
			return fmt.Errorf("the module does not export %s, which version 1 of the plugin ABI requires", want.name)
		}
		if f != nil && signature(f) != want.signature {
			return fmt.Errorf("the module's %s has type %s, but must have %s", want.name, signature(f), want.signature)
		}
	}
	if c.module.ExportedMemories()[exportMemory] == nil {
		return fmt.Errorf("the module does not export its memory as %q", exportMemory)
	}
	if c.has("_start") && !c.has(exportInitialize) {
		return fmt.Errorf("the module is a WASI command, with _start and no %s: build it as a library (in Go, with -buildmode=c-shared)", exportInitialize)
	}
	return nil
}

func signature(f api.FunctionDefinition) string {
	list := func(types []api.ValueType) string {
		names := make([]string, len(types))
		for i, t := range types {
			names[i] = api.ValueTypeName(t)
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return list(f.ParamTypes()) + " -> " + list(f.ResultTypes())
}

// close cannot fail in a way that matters: a runtime here holds only memory.
func (c *code) close() {
	_ = c.runtime.Close(context.Background())
	if c.cache != nil {
		_ = c.cache.Close(context.Background())
	}
}

// quoted makes text that a guest had a hand in fit for an error message.
func quoted(text string) string { return diag.Visible(diag.Clip(strings.TrimSpace(text), 1024)) }

const (
	// cacheFormat names the folder that this version uses. It leaves other folders alone.
	cacheFormat = "v1"
	// maxCached bounds the modules on disk. The least recently loaded go first.
	maxCached = 32
)

// diskCache is a folder with a folder of compiled code for each module that
// has passed validation. The empty diskCache keeps nothing.
type diskCache string

func (c diskCache) dir(digest string) string { return filepath.Join(string(c), cacheFormat, digest) }

// has also marks the entry as recently used.
func (c diskCache) has(digest string) bool {
	now := time.Now()
	return c != "" && os.Chtimes(c.dir(digest), now, now) == nil
}

// add returns the folder for a valid module, or "" if there is none.
func (c diskCache) add(digest string) (string, error) {
	if c == "" {
		return "", nil
	}
	c.makeRoom()
	if err := os.MkdirAll(c.dir(digest), 0o700); err != nil {
		return "", err
	}
	return c.dir(digest), nil
}

// remove may fail, which costs only disk space and compile time.
func (c diskCache) remove(digest string) { _ = os.RemoveAll(c.dir(digest)) }

func (c diskCache) makeRoom() {
	entries, _ := os.ReadDir(c.dir("")) // missing at first
	var infos []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range infos[min(len(infos), maxCached-1):] {
		c.remove(info.Name())
	}
}
