// Package plugin runs Wasm rules on wazero. A guest gets a deadline, a memory
// limit and no access to the outside, and starts every call from the same state.
package plugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/fair"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	defaultInstances   = 8
	defaultMemory      = 64 << 20
	defaultTimeout     = 250 * time.Millisecond
	interpretedTimeout = 5 * time.Second
	loadTimeout        = 5 * time.Second

	// maxMemory keeps every guest address within an int on 32-bit machines.
	maxMemory = 1 << 30
)

var errClosed = errors.New("it has been unloaded")

// Options configure a Host.
type Options struct {
	CacheDir  string       // holds compiled code, so only the gateway may write to it; "" for none
	Instances int          // per loaded plugin; default 8
	Log       *slog.Logger // gets what guests print; nil discards it
}

// Spec says what to load.
type Spec struct {
	Name    string
	Wasm    []byte
	SHA256  string        // optional pin, in hex
	Timeout time.Duration // per call; default 250ms, or 5s where wazero interprets
	Memory  int64         // bytes per instance; default 64 MiB
	Config  rawjson.Value // absent if none
}

// settings is a Spec with its defaults, in a form that can be compared.
type settings struct {
	name, digest, config string
	timeout              time.Duration
	memory               int
}

// Host loads plugins, and shares what equal ones have in common.
type Host struct {
	instances   int
	log         *slog.Logger
	cache       diskCache
	interprets  bool
	pages       *pageMap // nil where all memory is copied after each call
	loadTimeout time.Duration
	cores       *fair.Semaphore

	loading sync.Mutex     // one load at a time, so that nothing is compiled twice
	live    sync.WaitGroup // pools that are not yet freed, and collections after compiling

	mu     sync.Mutex
	closed bool
	pools  map[settings]*pool
	codes  map[string]*code // by digest
}

// NewHost returns a Host with nothing loaded.
func NewHost(o Options) *Host {
	return &Host{
		instances:   cmp.Or(o.Instances, defaultInstances),
		log:         cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		cache:       diskCache(o.CacheDir),
		interprets:  !canCompile(),
		pages:       openPageMap(),
		loadTimeout: loadTimeout,
		cores:       fair.New(runtime.GOMAXPROCS(0)),
		pools:       map[settings]*pool{},
		codes:       map[string]*code{},
	}
}

// Close unloads every plugin and waits for running calls.
func (h *Host) Close() error {
	h.loading.Lock()
	defer h.loading.Unlock()
	h.mu.Lock()
	pools, again := h.pools, h.closed
	h.pools, h.closed = nil, true
	h.mu.Unlock()
	if again {
		return nil
	}
	for _, p := range pools {
		p.close()
	}
	h.live.Wait()
	return h.pages.close()
}

// Load compiles and configures a plugin. An equal Spec shares the loaded
// plugin, and equal Wasm shares compiled code. Match each Load with one Close.
func (h *Host) Load(ctx context.Context, spec Spec) (*Plugin, error) {
	p, err := h.load(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", spec.Name, err)
	}
	return &Plugin{pool: p}, nil
}

// Vet checks a module's pin, form and exports without running it, for a plugin
// whose config is not known.
func (h *Host) Vet(ctx context.Context, spec Spec) error {
	h.loading.Lock()
	defer h.loading.Unlock()
	var c *code
	s, err := h.settle(spec)
	if err == nil {
		c, err = h.acquireCode(ctx, s.digest, spec.Wasm)
	}
	if err != nil {
		return fmt.Errorf("plugin %s: %w", spec.Name, err)
	}
	h.releaseCode(c)
	return nil
}

func (h *Host) load(ctx context.Context, spec Spec) (*pool, error) {
	s, err := h.settle(spec)
	if err != nil {
		return nil, err
	}
	h.loading.Lock()
	defer h.loading.Unlock()
	if p, err := h.sharedPool(s); p != nil || err != nil {
		return p, err
	}
	c, err := h.acquireCode(ctx, s.digest, spec.Wasm)
	if err != nil {
		return nil, err
	}
	p, err := newPool(ctx, h, c, s)
	if err != nil {
		h.releaseCode(c)
		return nil, err
	}
	h.live.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	p.users = 1
	h.pools[s] = p
	return p, nil
}

func (h *Host) settle(spec Spec) (settings, error) {
	sum := sha256.Sum256(spec.Wasm)
	digest := hex.EncodeToString(sum[:])
	switch {
	case spec.SHA256 != "" && !strings.EqualFold(spec.SHA256, digest):
		return settings{}, fmt.Errorf("the module's sha256 is %s, not the pinned %.64q", digest, spec.SHA256)
	case spec.Timeout < 0:
		return settings{}, errors.New("timeout must be positive")
	case spec.Memory != 0 && (spec.Memory < wasmPage || spec.Memory > maxMemory):
		return settings{}, errors.New("memory must be between 64KiB and 1GiB")
	}
	timeout := defaultTimeout
	if h.interprets {
		timeout = interpretedTimeout
	}
	return settings{
		name: spec.Name, digest: digest, config: string(spec.Config),
		timeout: cmp.Or(spec.Timeout, timeout),
		memory:  int(cmp.Or(spec.Memory, defaultMemory)) / wasmPage * wasmPage,
	}, nil
}

func (h *Host) sharedPool(s settings) (*pool, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errors.New("the plugin host is closed")
	}
	p := h.pools[s]
	if p != nil {
		p.users++
	}
	return p, nil
}

func (h *Host) releasePool(p *pool) {
	h.mu.Lock()
	p.users--
	last := p.users == 0 && !h.closed
	if last {
		delete(h.pools, p.settings)
	}
	h.mu.Unlock()
	if last {
		p.close()
	}
}

func (h *Host) acquireCode(ctx context.Context, digest string, wasm []byte) (*code, error) {
	h.mu.Lock()
	c := h.codes[digest]
	if c != nil {
		c.users++
	}
	h.mu.Unlock()
	if c != nil {
		return c, nil
	}
	c, err := h.compile(ctx, digest, wasm)
	// Compiling leaves far more garbage than an idle gateway would collect by itself.
	h.live.Go(debug.FreeOSMemory)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c.digest, c.users = digest, 1
	h.codes[digest] = c
	return c, nil
}

func (h *Host) releaseCode(c *code) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.users--; c.users == 0 {
		delete(h.codes, c.digest)
		c.close()
	}
}
