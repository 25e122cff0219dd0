package server

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
)

// maxNamedGrants keeps a log line readable; 'toolgate grant list' has them all.
const maxNamedGrants = 200

// swap puts a Set in force. written also has the keys that wait for a restart, whose
// secrets must be kept from servers already.
func (s *Server) swap(set *rules.Set, written *config.Config) {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	s.protected, s.written = s.loadedFiles(set), written
	s.pool.Configure(set.Config, s.protected, written)
	s.set.Store(set)
}

// loadedFiles includes the policies of grants that have made no call yet.
func (s *Server) loadedFiles(set *rules.Set) []string {
	files := set.Sources()
	for _, g := range s.grants.Grants() {
		files = append(files, g.Policy)
	}
	return config.OnlyFiles(files)
}

// grantsChanged makes a change to the grants or the freezes take effect on what is running.
func (s *Server) grantsChanged() {
	if !s.serving.Load() {
		return
	}
	s.gate.CancelFrozen()
	s.pool.EndGrants(s.grantEnded)
	s.swapping.Lock()
	defer s.swapping.Unlock()
	set := s.set.Load()
	if files := s.loadedFiles(set); !slices.Equal(files, s.protected) {
		s.protected = files
		s.pool.Configure(set.Config, files, cmp.Or(s.written, set.Config))
	}
	s.logFreezes()
}

// logFreezes logs each freeze when it begins and when it ends. The caller holds swapping.
func (s *Server) logFreezes() {
	now := map[string]bool{}
	for _, f := range s.grants.Freezes() {
		name := f.String()
		if now[name] = true; s.frozen[name] {
			continue
		}
		if !f.Restored {
			s.log.Warn("frozen", "scope", name, "by", f.By)
			continue
		}
		var working []string
		for _, g := range s.grants.Grants() {
			working = append(working, g.Name)
		}
		s.log.Error("frozen: revocations may be missing. Revoke those of these grants that must not work, then run 'toolgate unfreeze --restored'",
			"reason", f.Reason, "count", len(working), "grants", strings.Join(working[:min(len(working), maxNamedGrants)], " "))
	}
	for name := range s.frozen {
		if !now[name] {
			s.log.Warn("unfrozen", "scope", name)
		}
	}
	s.frozen = now
}
