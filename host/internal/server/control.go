package server

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/control"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
)

// maxNamedGrants keeps a log line readable; 'toolgate grant list' has them all.
const maxNamedGrants = 200

// openControl lets commands reach the gateway.
func (s *Server) openControl(cfg *config.Config) (err error) {
	if s.control, err = control.Listen(cfg.DataDir, s.loader.Path, func(ctx context.Context, request []byte) []byte {
		if <-s.assembled; !s.serving.Load() {
			return nil
		}
		return s.ops.Serve(ctx, request)
	}); err != nil {
		return err
	}
	s.onClose(s.control.Close)
	return nil
}

// SignInLink is a link to the console.
func (s *Server) SignInLink(who string, readOnly bool) (ops.Link, error) {
	cfg := s.Config()
	if s.admin == nil {
		return ops.Link{}, fmt.Errorf("the console is off; add an [admin] table to %s and restart the gateway", cfg.Path)
	}
	link := s.admin.NewLink(s.AdminURL, who, readOnly)
	link.CAFile = connect.LocalCAFile(cfg, s.AdminURL)
	return link, nil
}

// StopProcesses returns once none that serves a grant of that name is left.
func (s *Server) StopProcesses(ctx context.Context, grant string) error {
	return nil // TODO
}

// swap puts a Set in force.
func (s *Server) swap(set *rules.Set) {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	s.pool.Configure(set.Config, s.loadedFiles(set))
	s.set.Store(set)
}

// loadedFiles includes the policies of grants that have made no call yet.
func (s *Server) loadedFiles(set *rules.Set) []string {
	files := set.Sources()
	for _, g := range s.grants.Grants() {
		files = append(files, g.Policy)
	}
	slices.Sort(files)
	return slices.Compact(files)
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
	s.pool.Configure(set.Config, s.loadedFiles(set))
	s.logFreezes()
}

// logFreezes logs each freeze when it begins and when it ends. The caller holds swapping.
func (s *Server) logFreezes() {
	now := map[string]bool{}
	for _, f := range s.grants.Freezes() {
		name := f.Scope.String()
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
