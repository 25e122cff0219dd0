package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
)

// Snapshot is one version of the configuration with all its rules. A call sees one
// Snapshot from start to end.
type Snapshot struct {
	Config *config.Config

	host    *plugin.Host
	pins    map[string]*pin.Pins // by upstream; set by LoadAll, and absent where they do not load
	holders atomic.Int64
	loading sync.Mutex
	loaded  sync.Map // source to *entry
	tried   sync.Map // the names of plugins that a policy uses
}

type entry struct {
	rules    *gate.Rules // beside an error, nil or the last good version
	problems diag.Problems
	at       time.Time
	sharers  *atomic.Int64 // the other Snapshots that have these rules
}

// release unloads a policy's plugins, unless a later Snapshot keeps it as its last good version.
func (e *entry) release() {
	if e.rules != nil && e.sharers.Add(-1) < 0 {
		unload(e.rules)
	}
}

func unload(r *gate.Rules) {
	for _, module := range r.Modules {
		module.Close()
	}
}

// NewSnapshot is a Snapshot that has loaded nothing yet. The caller holds it.
func NewSnapshot(cfg *config.Config, host *plugin.Host) *Snapshot {
	s := &Snapshot{Config: cfg, host: host}
	s.holders.Store(1)
	s.loaded.Store("", &entry{rules: &gate.Rules{Policy: policy.DenyAll()}, sharers: new(atomic.Int64)})
	return s
}

// LoadAll loads every policy and plugin that the configuration names. What does not
// load stays as it is in previous, which may be nil, or else closes what uses it.
func (s *Snapshot) LoadAll(ctx context.Context, previous *Snapshot) diag.Problems {
	cfg := s.Config
	var problems diag.Problems
	seen := map[string]bool{"": true}
	load := func(source, upstream string, key ...string) {
		var named diag.Position
		if !seen[source] { // finding a position takes as long as the file has keys
			named = cfg.Position(key...)
		}
		r, found := s.LoadOrKeep(ctx, previous, source, named)
		if !seen[source] {
			seen[source], problems = true, append(problems, found...)
		}
		if err := suits(r, cfg.Upstreams[upstream]); err != nil {
			problems.Add(cfg.Position("upstreams", upstream, "isolation"), "%v", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		load(cfg.Upstreams[name].Policy, name, "upstreams", name, "policy")
	}
	for _, name := range cfg.GrantOrder {
		load(cfg.Grants[name].Policy, cfg.Grants[name].Upstream, "grants", name, "policy")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Identity)) {
		for _, rule := range cfg.Identity[name].Rules {
			load(rule.Policy, rule.Upstream, "identity", name, "rules")
		}
	}
	problems = slices.Concat(problems, s.loadPins(), s.checkPluginTables(ctx))
	for name := range cfg.Upstreams {
		if previous != nil && s.Fault(ctx, name) != nil && previous.Fault(ctx, name) == nil {
			s.keepUpstream(ctx, previous, name)
		}
	}
	return problems
}

// keepUpstream goes back to an upstream's whole table, since a new command under old rules is neither version.
func (s *Snapshot) keepUpstream(ctx context.Context, previous *Snapshot, name string) {
	u := previous.Config.Upstreams[name]
	if delete(s.pins, name); u.Pins != "" {
		s.pins[name] = previous.pins[name]
	}
	s.Config.Upstreams[name] = u
	_, _ = s.LoadOrKeep(ctx, previous, u.Policy, diag.Position{}) // previous has it, whatever its file holds now
}

// Fault is why an upstream is closed to the grants that have no policy of their own, or nil.
func (s *Snapshot) Fault(ctx context.Context, upstream string) error {
	_, err := s.For(ctx, upstream, "")
	return err
}

// suits takes nil for what did not load, which has been reported already.
func suits(r *gate.Rules, u *config.Upstream) error {
	if r == nil || u == nil || !r.NeedsOwnProcess {
		return nil
	}
	if u.Isolation == config.IsolateShared {
		return fmt.Errorf(`the policy %s needs a process per grant to keep agents apart, but upstream %q has isolation = "shared"; remove that`, r.File, u.Name)
	}
	if u.URL != "" {
		return fmt.Errorf("the policy %s needs a process per grant to keep agents apart, but upstream %q is one server at a url; start it with command", r.File, u.Name)
	}
	return nil
}

// For is the rules of a grant on an upstream. own is the grant's own policy, if
// it has one: a grant made while the gateway runs may name a file that is new.
func (s *Snapshot) For(ctx context.Context, upstream, own string) (*gate.Rules, error) {
	u := s.Config.Upstreams[upstream]
	if u == nil {
		return nil, fmt.Errorf("upstream %q is not configured", upstream)
	}
	if u.Pins != "" && s.pins[upstream] == nil {
		return nil, fmt.Errorf("its pins, %s, do not load", diag.Short(u.Pins))
	}
	if own == "" {
		own = u.Policy
	}
	r, problems := s.Load(ctx, own, diag.Position{File: own})
	if r == nil {
		return nil, problems
	}
	if err := suits(r, u); err != nil {
		return nil, err
	}
	return r, nil
}

// Reporting is the loaded policies that are in report mode, and so enforce little.
func (s *Snapshot) Reporting() (files []string) {
	s.each(func(e *entry) {
		if e.rules != nil && e.rules.Report {
			files = append(files, e.rules.File)
		}
	})
	slices.Sort(files)
	return files
}

// Sources is every policy that has been asked for, whether or not it loaded.
func (s *Snapshot) Sources() (sources []string) {
	s.loaded.Range(func(source, _ any) bool {
		sources = append(sources, source.(string))
		return true
	})
	return sources
}

func (s *Snapshot) each(visit func(*entry)) {
	s.loaded.Range(func(_, stored any) bool {
		visit(stored.(*entry))
		return true
	})
}

// Hold keeps the Snapshot's plugins loaded until a matching Release. It reports false
// if the Snapshot has been let go for good.
func (s *Snapshot) Hold() bool {
	for {
		n := s.holders.Load()
		if n == 0 {
			return false
		}
		if s.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release lets go of the Snapshot. The last holder unloads its plugins.
func (s *Snapshot) Release() {
	if s.holders.Add(-1) == 0 {
		s.each((*entry).release)
	}
}
