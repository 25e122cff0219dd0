package server

import (
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/authn/jwt"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// grantEnded is never true of a provider's subject, who may come back with a new
// token for what its process holds. The upstream's idle_timeout ends that process.
func (s *Server) grantEnded(id string) bool { return !grant.IsSubject(id) && s.grants.Ended(id) }

func checkKeyFiles(cfg *config.Config) (problems diag.Problems) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Identity)) {
		if file := cfg.Identity[name].JWKSFile; file != "" {
			if err := jwt.CheckKeyFile(file); err != nil {
				problems.Add(cfg.Position("identity", name, "jwks_file"), "cannot use the keys in %s: %v", diag.Short(file), err)
			}
		}
	}
	return problems
}
