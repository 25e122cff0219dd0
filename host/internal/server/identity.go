package server

import (
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/authn/jwt"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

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
