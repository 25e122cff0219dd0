package plugin

import (
	"context"
	"fmt"
	"sync"
)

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
