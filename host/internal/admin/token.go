package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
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

// Check reports admin token files that are unusable, or that share a token with
// each other or with a declared grant. It writes nothing.
func Check(cfg *config.Config) (problems diag.Problems) {
	if cfg.Admin == nil {
		return nil
	}
	owners := map[string]string{}
	for _, name := range cfg.GrantOrder {
		if token, err := auth.ReadToken(cfg.Grants[name].TokenFile); err == nil { // auth.Check reports the others
			owners[token] = fmt.Sprintf("grant %q", name)
		}
	}
	for _, file := range []string{cfg.Admin.TokenFile, cfg.Admin.ReadOnlyTokenFile} {
		if missing(file) {
			continue
		}
		token, err := auth.ReadToken(file)
		if err != nil {
			problems.Add(diag.Position{File: file}, "%v; fix the file, or delete it to have a token generated", err)
			continue
		}
		if owner := owners[token]; owner != "" {
			problems.Add(diag.Position{File: file}, "this admin token is also the token of %s; delete the file to have another generated", owner)
		}
		owners[token] = "the admin role"
	}
	return problems
}

func loadTokens(cfg *config.Admin, grants *auth.Directory) (tokens, error) {
	loaded := tokens{}
	for file, role := range map[string]role{cfg.TokenFile: administrator, cfg.ReadOnlyTokenFile: readOnly} {
		token, err := ensureToken(file)
		if err != nil {
			return nil, fmt.Errorf("the %s token: %w", role, err)
		}
		if grant, err := grants.Authenticate(token); err == nil {
			return nil, fmt.Errorf("the admin token in %s is also the token of grant %q; delete the file to have another generated", file, grant.Name)
		} else if !errors.Is(err, auth.ErrBadToken) {
			return nil, err
		}
		loaded[hash(token)] = identity{Who: string(role) + " token", Role: role, byToken: true}
	}
	return loaded, nil
}

func ensureToken(file string) (string, error) {
	if !missing(file) {
		return auth.ReadToken(file)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	token := "toolgate_admin_" + rand.Text() + rand.Text()
	return token, disk.Replace(file, []byte(token+"\n"), 0o600)
}

func missing(file string) bool {
	_, err := os.Lstat(file)
	return errors.Is(err, fs.ErrNotExist)
}
