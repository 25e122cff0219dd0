package server

import (
	"strings"
)

// maxNamedGrants keeps a log line readable; 'toolgate grant list' has them all.
const maxNamedGrants = 200

// grantsChanged makes a change to the grants or the freezes take effect on what is running.
func (s *Server) grantsChanged() {
	if !s.serving.Load() {
		return
	}
	s.gateway.GrantsChanged()
	s.logFreezes()
}

// logFreezes logs each freeze when it begins and when it ends.
func (s *Server) logFreezes() {
	s.loggingFreezes.Lock()
	defer s.loggingFreezes.Unlock()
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
