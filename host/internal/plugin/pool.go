package plugin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/fair"
)

// idleLife is how long an unused instance is kept, apart from the last.
const idleLife = 10 * time.Second

// pool holds the instances of one loaded plugin.
type pool struct {
	settings
	host      *Host
	code      *code
	image     *image
	log       *slog.Logger
	semaphore *fair.Semaphore
	users     int // Loads not yet closed; guarded by Host.mu

	mu      sync.Mutex
	idle    []*instance // the most recently used is last
	running int         // calls, and replacements being built
	closed  bool
	trimmer *time.Timer // set while a trim is due
}

func newPool(ctx context.Context, h *Host, c *code, s settings) (*pool, error) {
	if s.config != "" && !c.has(exportConfigure) {
		return nil, fmt.Errorf("it is given a config, but the module does not export %s", exportConfigure)
	}
	p := &pool{settings: s, host: h, code: c, log: h.log.With("plugin", s.name), semaphore: fair.New(h.instances)}
	first, err := newInstance(c, s.memory, p.log)
	if err != nil {
		return nil, err
	}
	if err := first.run(ctx, h.cores, "", h.loadTimeout, func() error { return first.initialize(c, s.config) }); err != nil {
		first.close()
		return nil, err
	}
	p.image = first.capture(h.pages)
	if err := first.adopt(p.image); err != nil {
		first.close()
		p.image.memory.free()
		return nil, err
	}
	p.idle = []*instance{first}
	return p, nil
}

// use lends work an instance in the state of the image.
func (p *pool) use(ctx context.Context, grant string, work func(*instance) error) error {
	if !p.enter() {
		return errClosed
	}
	// Longer than a short timeout, so that a burst of quick calls can queue.
	wait := max(2*p.timeout, time.Second)
	permit := p.semaphore.Take(ctx, grant, time.Now().Add(wait))
	if permit == nil {
		p.leave()
		return cmp.Or(ctx.Err(), fmt.Errorf("no instance came free in %v: bounds.plugin_instances is %d, of which one grant may use %d",
			wait, p.host.instances, max(1, p.host.instances/2)))
	}
	in, err := p.get()
	if err != nil {
		p.finish(nil, permit)
		return err
	}
	if err = work(in); err == nil && in.restore(p.image) {
		p.finish(in, permit)
		return nil
	}
	// The grant keeps its permit meanwhile, so failing calls cannot crowd others out.
	go func() {
		in.close()
		replacement, _ := p.build() // if this fails, the next call tries again and says why
		p.finish(replacement, permit)
	}()
	return err
}

func (p *pool) finish(in *instance, permit *fair.Permit) {
	p.put(in)
	p.semaphore.Release(permit)
	p.leave()
}

func (p *pool) build() (*instance, error) {
	in, err := newInstance(p.code, p.memory, p.log)
	if err != nil {
		return nil, err
	}
	if err := in.adopt(p.image); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (p *pool) get() (*instance, error) {
	p.mu.Lock()
	last := len(p.idle) - 1
	if last < 0 {
		p.mu.Unlock()
		return p.build()
	}
	defer p.mu.Unlock()
	in := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return in, nil
}

func (p *pool) put(in *instance) {
	if in == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	in.idleSince = time.Now()
	p.idle = append(p.idle, in)
	p.scheduleTrim()
}

func (p *pool) scheduleTrim() {
	if p.trimmer == nil && len(p.idle) > 1 {
		p.trimmer = time.AfterFunc(idleLife, p.trim)
	}
}

func (p *pool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 1 && time.Since(p.idle[0].idleSince) >= idleLife {
		p.idle[0].close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	p.trimmer = nil
	p.scheduleTrim()
}

func (p *pool) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.running++
	}
	return !p.closed
}

func (p *pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	p.freeIfDone()
}

// close is called once.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.freeIfDone()
}

func (p *pool) freeIfDone() {
	if !p.closed || p.running > 0 {
		return
	}
	if p.trimmer != nil {
		p.trimmer.Stop()
	}
	for _, in := range p.idle {
		in.close()
	}
	p.idle = nil
	p.image.memory.free()
	p.host.releaseCode(p.code)
	p.host.live.Done()
}

// Plugin is a loaded and configured rule. It is safe for concurrent use.
type Plugin struct {
	pool   *pool
	closed sync.Once
}

// Close undoes one Load. The last one frees the plugin once running calls end.
func (p *Plugin) Close() {
	p.closed.Do(func() { p.pool.host.releasePool(p.pool) })
}

// Check judges a call. Any error denies it. Errors quote the guest, and are
// for the operator, not the agent.
func (p *Plugin) Check(ctx context.Context, in *Input) (Verdict, error) {
	return p.judge(ctx, exportCheck, in)
}

// ChecksResults reports whether the plugin must see the upstream's result.
func (p *Plugin) ChecksResults() bool { return p.pool.code.has(exportCheckResult) }

// CheckResult judges in.Result, for a plugin that ChecksResults. It never asks.
func (p *Plugin) CheckResult(ctx context.Context, in *Input) (Verdict, error) {
	return p.judge(ctx, exportCheckResult, in)
}

func (p *Plugin) judge(ctx context.Context, export string, in *Input) (Verdict, error) {
	ofResult := export == exportCheckResult
	var verdict Verdict
	err := p.pool.use(ctx, in.Grant, func(inst *instance) error {
		input := in.encode(inst.room[:], ofResult)
		return inst.run(ctx, p.pool.host.cores, in.Grant, p.pool.timeout, func() error {
			output, err := inst.exchange(export, input)
			inst.scrubOutput(in.Scrub)
			if err == nil {
				verdict, err = parseVerdict(output, len(input), ofResult)
			}
			return err
		})
	})
	if err != nil {
		return Verdict{}, fmt.Errorf("plugin %s: %w", p.pool.name, err)
	}
	return verdict, nil
}
