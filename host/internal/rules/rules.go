// Package rules loads policies with the plugins that they use. serve and check
// share it, so what passes the one runs in the other.
package rules

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
)

// Rules is a policy whose plugins are ready to run.
type Rules struct {
	*policy.Policy
	Source  string // the absolute path, or "builtin:NAME"
	plugins map[*policy.PluginUse]*plugin.Plugin
}

// Plugin is the loaded plugin for one of the policy's uses.
func (r *Rules) Plugin(use *policy.PluginUse) *plugin.Plugin { return r.plugins[use] }

func (r *Rules) close() {
	for _, p := range r.plugins {
		p.Close()
	}
}

// Set is one version of the configuration with all its rules. A call sees one
// Set from start to end.
type Set struct {
	Config *config.Config

	host    *plugin.Host
	holders atomic.Int64
	loading sync.Mutex
	loaded  sync.Map // source to *entry
	tried   sync.Map // the names of plugins that a policy uses
}

type entry struct {
	rules    *Rules // nil if there is a problem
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

// LoadAll loads every policy and plugin that the configuration names.
func (s *Set) LoadAll(ctx context.Context) diag.Problems {
	cfg := s.Config
	var problems diag.Problems
	seen := map[string]bool{"": true}
	load := func(source string, key ...string) {
		if !seen[source] {
			seen[source] = true
			_, found := s.Load(ctx, source, cfg.Position(key...))
			problems = append(problems, found...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		load(cfg.Upstreams[name].Policy, "upstreams", name, "policy")
	}
	for _, name := range cfg.GrantOrder {
		load(cfg.Grants[name].Policy, "grants", name, "policy")
	}
	return append(problems, s.checkPluginTables(ctx)...)
}

// For is the rules of a grant on an upstream. own is the grant's own policy, if
// it has one: a grant made while the gateway runs may name a file that is new.
func (s *Set) For(ctx context.Context, upstream, own string) (*Rules, error) {
	u := s.Config.Upstreams[upstream]
	if u == nil {
		return nil, fmt.Errorf("upstream %q is not configured", upstream)
	}
	if own == "" {
		own = u.Policy
	}
	r, problems := s.Load(ctx, own, diag.Position{File: own})
	return r, problems.Err()
}

// retryAfter is how long a broken policy is not read again.
const retryAfter = time.Second

// Load loads one policy, once. A file that cannot be read is reported at named.
func (s *Set) Load(ctx context.Context, source string, named diag.Position) (*Rules, diag.Problems) {
	if e := s.cached(source); e != nil {
		return e.rules, e.problems
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	e := s.cached(source)
	if e == nil {
		e = new(entry)
		e.rules, e.problems = s.read(context.WithoutCancel(ctx), source, named)
		e.at = time.Now()
		s.loaded.Store(source, e)
	}
	return e.rules, e.problems
}

// Has reports whether a policy has been loaded without an error.
func (s *Set) Has(source string) bool {
	e := s.cached(source)
	return e != nil && e.rules != nil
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
	text, err := diag.ReadText(source)
	if err != nil {
		problems.Add(named, "cannot read the policy %s: %v; correct the path or create the file", diag.Short(source), cause(err))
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

// cause drops the operation and path from a file error, for messages that name the file.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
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
