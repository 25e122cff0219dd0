package gateway

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/policies"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

// retryAfter is how long a broken policy is not read again.
const retryAfter = time.Second

// Load loads one policy, once. A file that cannot be read is reported at named.
func (s *Snapshot) Load(ctx context.Context, source string, named diag.Position) (*gate.Rules, diag.Problems) {
	return s.LoadOrKeep(ctx, nil, source, named)
}

// LoadOrKeep is Load, but beside an error it has the version of previous, if there is one.
func (s *Snapshot) LoadOrKeep(ctx context.Context, previous *Snapshot, source string, named diag.Position) (*gate.Rules, diag.Problems) {
	if e := s.cached(source); e != nil {
		return e.rules, e.problems
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	e := s.cached(source)
	if e == nil {
		e = &entry{sharers: new(atomic.Int64)}
		e.rules, e.problems = s.read(context.WithoutCancel(ctx), source, named)
		if e.at = time.Now(); e.rules == nil && previous != nil {
			previous.share(source, e)
		}
		s.loaded.Store(source, e)
	}
	return e.rules, e.problems
}

// share gives another Snapshot's entry this one's version of a policy, if it has one.
func (s *Snapshot) share(source string, with *entry) {
	if e := s.cached(source); e != nil && e.rules != nil {
		e.sharers.Add(1)
		with.rules, with.sharers = e.rules, e.sharers
	}
}

// Vet reads a policy afresh, and reports whether it would load and suit an upstream. It keeps nothing.
func (s *Snapshot) Vet(ctx context.Context, source string, u *config.Upstream) error {
	r, problems := s.read(ctx, source, diag.Position{File: diag.Short(source)})
	if r == nil {
		return problems
	}
	defer unload(r)
	return suits(r, u)
}

func (s *Snapshot) cached(source string) *entry {
	stored, _ := s.loaded.Load(source)
	if e, ok := stored.(*entry); ok && (e.rules != nil || time.Since(e.at) < retryAfter) {
		return e
	}
	return nil
}

func (s *Snapshot) read(ctx context.Context, source string, named diag.Position) (*gate.Rules, diag.Problems) {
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
	r := &gate.Rules{Policy: p, Source: source, Modules: map[*policy.PluginUse]*plugin.Plugin{}}
	for _, use := range uses {
		s.tried.Store(use.Name, true)
		if loaded, err := s.loadPlugin(ctx, use); err != nil {
			problems.Add(use.At, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		} else {
			r.Modules[use] = loaded
		}
	}
	if problems.Err() != nil {
		unload(r)
		return nil, problems
	}
	return r, problems
}

// ReadPolicy is the text of a policy file, or of a preset named "builtin:NAME".
func ReadPolicy(source string) ([]byte, error) {
	name, builtin := strings.CutPrefix(source, config.PresetPrefix)
	if !builtin {
		return diag.ReadText(source)
	}
	if text, ok := policies.Text(name); ok {
		return text, nil
	}
	return nil, fmt.Errorf("there is no preset of that name, only %s", strings.Join(policies.Names(), ", "))
}
