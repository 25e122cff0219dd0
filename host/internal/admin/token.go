package admin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

type role string

const (
	anyone        role = ""
	readOnly      role = "read-only"
	administrator role = "admin"
)

// identity is who stands behind a request.
type identity struct {
	Who     string    `json:"who"`
	Role    role      `json:"role"`
	Expires time.Time `json:"expires,omitzero"`
	byToken bool
}

// tokens are keyed by hash, so that the time of a lookup says nothing of a secret.
type tokens map[string]identity

func hash(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// Check reports the admin token files that cannot be used, and those that share a
// token with each other or with a declared grant. It writes nothing.
func Check(cfg *config.Config) (unusable, shared diag.Problems) {
	if cfg.Admin == nil {
		return nil, nil
	}
	owners := map[string]string{}
	for _, name := range cfg.GrantOrder {
		if token, err := grant.ReadToken(cfg.Grants[name].TokenFile); err == nil { // grant.Check reports the others
			owners[token] = fmt.Sprintf("grant %q", name)
		}
	}
	for _, file := range []string{cfg.Admin.TokenFile, cfg.Admin.ReadOnlyTokenFile} {
		token, err := grant.ReadTokenIfAny(file)
		if err != nil {
			unusable.Add(diag.Position{File: file}, "%v; fix the file, or delete it to have a token generated", err)
		}
		if token == "" {
			continue
		}
		if owner := owners[token]; owner != "" {
			shared.Add(diag.Position{File: file}, "this admin token is also the token of %s; delete the file to have another generated", owner)
		}
		owners[token] = "the admin role"
	}
	return unusable, shared
}

func loadTokens(cfg *config.Admin, grants *grant.Directory, log *slog.Logger) (tokens, error) {
	loaded := tokens{}
	for file, role := range map[string]role{cfg.TokenFile: administrator, cfg.ReadOnlyTokenFile: readOnly} {
		token, err := grant.EnsureToken(file, "toolgate_admin_")
		if err != nil {
			log.Error("an admin token does not work until its file is mended and the gateway restarted", "role", role, "error", err)
			continue
		}
		if g, err := grants.Authenticate(token); err == nil {
			return nil, fmt.Errorf("the admin token in %s is also the token of grant %q; delete the file to have another generated", file, g.Name)
		} else if !errors.Is(err, grant.ErrBadToken) {
			return nil, err
		}
		loaded[hash(token)] = identity{Who: string(role) + " token", Role: role, byToken: true}
	}
	return loaded, nil
}
