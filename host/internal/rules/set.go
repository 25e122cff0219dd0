package rules

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
)

// Set is one version of the configuration with all its rules. A call sees one
// Set from start to end.
type Set struct {
	Config *config.Config

	host    *plugin.Host
	pins    map[string]*pin.Pins // by upstream; set by LoadAll, and absent where they do not load
	holders atomic.Int64
	loading sync.Mutex
	loaded  sync.Map // source to *entry
	tried   sync.Map // the names of plugins that a policy uses
}

type entry struct {
	rules    *Rules // beside an error, nil or the last good version
	problems diag.Problems
	at       time.Time
}

// New is a Set that has loaded nothing yet. The caller holds it.
func New(cfg *config.Config, host *plugin.Host) *Set {
	s := &Set{Config: cfg, host: host}
	s.holders.Store(1)
	s.loaded.Store("", &entry{rules: &Rules{Policy: policy.DenyAll()}})
	return s
}

// LoadAll loads every policy and plugin that the configuration names. What does not
// load stays as it is in previous, which may be nil, or else closes what uses it.
func (s *Set) LoadAll(ctx context.Context, previous *Set) diag.Problems {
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
		if err := r.suits(cfg.Upstreams[upstream]); err != nil {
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
func (s *Set) keepUpstream(ctx context.Context, previous *Set, name string) {
	u := previous.Config.Upstreams[name]
	if delete(s.pins, name); u.Pins != "" {
		s.pins[name] = previous.pins[name]
	}
	s.Config.Upstreams[name] = u
	_, _ = s.LoadOrKeep(ctx, previous, u.Policy, diag.Position{}) // previous has it, whatever its file holds now
}

// Fault is why an upstream is closed to the grants that have no policy of their own, or nil.
func (s *Set) Fault(ctx context.Context, upstream string) error {
	_, err := s.For(ctx, upstream, "")
	return err
}

// suits takes nil for what did not load, which has been reported already.
func (r *Rules) suits(u *config.Upstream) error {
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
func (s *Set) For(ctx context.Context, upstream, own string) (*Rules, error) {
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
	if err := r.suits(u); err != nil {
		return nil, err
	}
	return r, nil
}

// Opener is the rules that a grant with the rules own starts u's process with. A
// shared process gets the upstream's, not those of whichever grant comes first.
func (s *Set) Opener(ctx context.Context, u *config.Upstream, own *Rules) (*Rules, error) {
	if u.Isolation == config.IsolateShared && u.Policy != "" {
		return s.For(ctx, u.Name, "")
	}
	return own, nil
}

// retryAfter is how long a broken policy is not read again.
const retryAfter = time.Second

// Load loads one policy, once. A file that cannot be read is reported at named.
func (s *Set) Load(ctx context.Context, source string, named diag.Position) (*Rules, diag.Problems) {
	return s.LoadOrKeep(ctx, nil, source, named)
}

// LoadOrKeep is Load, but beside an error it has the version of previous, if there is one.
func (s *Set) LoadOrKeep(ctx context.Context, previous *Set, source string, named diag.Position) (*Rules, diag.Problems) {
	if e := s.cached(source); e != nil {
		return e.rules, e.problems
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	e := s.cached(source)
	if e == nil {
		e = new(entry)
		e.rules, e.problems = s.read(context.WithoutCancel(ctx), source, named)
		if e.at = time.Now(); e.rules == nil && previous != nil {
			e.rules = previous.share(source)
		}
		s.loaded.Store(source, e)
	}
	return e.rules, e.problems
}

// share keeps a policy loaded for another Set. It is nil if this one does not have it.
func (s *Set) share(source string) *Rules {
	e := s.cached(source)
	if e == nil || e.rules == nil {
		return nil
	}
	e.rules.sharers.Add(1)
	return e.rules
}

// Vet reads a policy afresh, and reports whether it would load and suit an upstream. It keeps nothing.
func (s *Set) Vet(ctx context.Context, source string, u *config.Upstream) error {
	r, problems := s.read(ctx, source, diag.Position{File: diag.Short(source)})
	if r == nil {
		return problems
	}
	defer r.close()
	return r.suits(u)
}

func (s *Set) cached(source string) *entry {
	stored, _ := s.loaded.Load(source)
	if e, ok := stored.(*entry); ok && (e.rules != nil || time.Since(e.at) < retryAfter) {
		return e
	}
	return nil
}

func (s *Set) read(ctx context.Context, source string, named diag.Position) (*Rules, diag.Problems) {
	var problems diag.Problems
	text, err := ReadPolicy(source)
	if err != nil {
		problems.Add(named, "cannot read the policy %s: %v; correct the name or create the file", diag.Short(source), diag.Cause(err))
		return nil, problems
	}
	p, problems := policy.Parse(diag.Short(source), text)
	var uses []*policy.PluginUse
	if p != nil {
		uses = p.PluginUses()
	} else {
		uses = policy.PluginsNamedIn(diag.Short(source), text)
	}
	r := &Rules{Policy: p, Source: source, plugins: map[*policy.PluginUse]*plugin.Plugin{}}
	for _, use := range uses {
		s.tried.Store(use.Name, true)
		if loaded, err := s.loadPlugin(ctx, use); err != nil {
			problems.Add(use.At, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		} else {
			r.plugins[use] = loaded
		}
	}
	if problems.Err() != nil {
		r.close()
		return nil, problems
	}
	return r, problems
}

// Reporting is the loaded policies that are in report mode, and so enforce little.
func (s *Set) Reporting() (files []string) {
	s.each(func(r *Rules) {
		if r.Report {
			files = append(files, r.File)
		}
	})
	slices.Sort(files)
	return files
}

// Sources is every policy that has been asked for, whether or not it loaded.
func (s *Set) Sources() (sources []string) {
	s.loaded.Range(func(source, _ any) bool {
		sources = append(sources, source.(string))
		return true
	})
	return sources
}

func (s *Set) each(visit func(*Rules)) {
	s.loaded.Range(func(_, stored any) bool {
		if r := stored.(*entry).rules; r != nil {
			visit(r)
		}
		return true
	})
}

// Hold keeps the Set's plugins loaded until a matching Release. It reports false
// if the Set has been let go for good.
func (s *Set) Hold() bool {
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

// Release lets go of the Set. The last holder unloads its plugins.
func (s *Set) Release() {
	if s.holders.Add(-1) == 0 {
		s.each((*Rules).close)
	}
}
