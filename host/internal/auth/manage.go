package auth

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const nameRule = "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit"

var validName = regexp.MustCompile("^" + config.NamePattern + "$")

// Refusal is an error of a Manager that lies in what was asked, not in the store or a file.
type Refusal struct{ error }

func refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Manager changes grants in the store, from where running gateways pick them up.
type Manager struct {
	Store  *store.Store
	Config *config.Config
}

// Create makes a grant with the Name, Upstream, Policy, Labels and Expires of
// want. The token that it returns is kept nowhere. The caller checks the policy.
func (m Manager) Create(ctx context.Context, want Grant) (*Grant, string, error) {
	if err := m.checkNew(&want); err != nil {
		return nil, "", err
	}
	token, r := newToken(tokenPrefix), newRecord()
	r.Hash, r.Upstream, r.Policy, r.Labels, r.Expires = hashToken(token), want.Upstream, want.Policy, want.Labels, want.Expires
	err := m.Store.Update(ctx, Space, func(tx store.Tx) error {
		old, err := codec.Decode(tx.Get(want.Name))
		if err != nil {
			return err
		}
		if old.created() {
			return refuse("grant %q already exists; rotate it for a new token, or revoke it to free the name", want.Name)
		}
		return put(tx, want.Name, r)
	})
	if err != nil {
		return nil, "", err
	}
	return r.grant(want.Name, nil), token, nil
}

func (m Manager) checkNew(want *Grant) error {
	switch {
	case !validName.MatchString(want.Name):
		return refuse("%q cannot name a grant; %s", want.Name, nameRule)
	case m.Config.Grants[want.Name] != nil:
		return refuse("grant %q already exists: it is declared in %s", want.Name, m.Config.Path)
	case m.Config.Upstreams[want.Upstream] == nil:
		return refuse("%s has no upstream %q%s", m.Config.Path, want.Upstream, suggest(want.Upstream, slices.Sorted(maps.Keys(m.Config.Upstreams))))
	case want.refusal() != nil:
		return refuse("the expiry %s has already passed", want.Expires.Format(time.RFC3339))
	}
	for key := range want.Labels {
		if !validName.MatchString(key) {
			return refuse("%q cannot name a label; %s", key, nameRule)
		}
	}
	return nil
}

// Rotate replaces a grant's token and keeps its ID. For a declared grant it
// rewrites the token file and lifts a revocation.
func (m Manager) Rotate(ctx context.Context, name string) (*Grant, string, error) {
	token := newToken(tokenPrefix)
	g, err := m.change(ctx, name, func(r *record) error {
		if err := m.checkRotation(name, r); err != nil {
			return err
		}
		r.Hash, r.Revoked = hashToken(token), false
		if r.Declared {
			return writeToken(m.Config.Grants[name].TokenFile, token)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return g, token, nil
}

func (m Manager) checkRotation(name string, r *record) error {
	g := r.grant(name, m.Config.Grants)
	switch {
	case g == nil:
		return refuse("grant %q is no longer declared in %s", name, m.Config.Path)
	case !g.Declared && g.refusal() != nil:
		return refuse("grant %q is %s; create it again", name, g.Status())
	case g.expired():
		return refuse("grant %q is expired; change its expiry in %s", name, m.Config.Path)
	}
	return nil
}

// Revoke stops a grant's token from working. Revoking it again changes nothing.
func (m Manager) Revoke(ctx context.Context, name string) (*Grant, error) {
	return m.change(ctx, name, func(r *record) error {
		r.Revoked = true
		return nil
	})
}

// List is every grant by name, revoked and expired ones included.
func (m Manager) List(ctx context.Context) ([]*Grant, error) {
	records, err := decodeAll(m.Store.List(ctx, Space, ""))
	if err != nil {
		return nil, err
	}
	revoked := revokedHashes(records)
	for name := range m.Config.Grants {
		if m.unrecorded(name, records[name]) {
			records[name] = &record{Declared: true, Revoked: revoked[m.hashOnFile(name)]}
		}
	}
	var grants []*Grant
	for name, r := range records {
		if g := r.grant(name, m.Config.Grants); g != nil && !strings.HasPrefix(name, retiredPrefix) {
			grants = append(grants, g)
		}
	}
	return sortByName(grants), nil
}

// unrecorded reports whether name is declared but no gateway has recorded that.
func (m Manager) unrecorded(name string, r *record) bool {
	return m.Config.Grants[name] != nil && (r == nil || !r.Declared && !r.created())
}

// hashOnFile is empty for a broken token file, which must not stand in the way of revoking or rotating.
func (m Manager) hashOnFile(name string) string {
	token, err := ReadToken(m.Config.Grants[name].TokenFile)
	if err != nil {
		return ""
	}
	return hashToken(token)
}

func (m Manager) change(ctx context.Context, name string, edit func(*record) error) (*Grant, error) {
	var r *record
	err := m.Store.Update(ctx, Space, func(tx store.Tx) (err error) {
		if r, err = m.find(tx, name); err != nil {
			return err
		}
		if err := edit(r); err != nil {
			return err
		}
		return put(tx, name, r)
	})
	if err != nil {
		return nil, err
	}
	if g := r.grant(name, m.Config.Grants); g != nil {
		return g, nil
	}
	// It has left the file, but a running gateway may have been serving it.
	return &Grant{Name: name, ID: r.ID, Created: r.Created, Declared: true, Revoked: r.Revoked}, nil
}

func (m Manager) find(tx store.Tx, name string) (*record, error) {
	r, err := codec.Decode(tx.Get(name))
	if err != nil {
		return nil, err
	}
	if m.unrecorded(name, r) {
		r = newRecord()
		r.Declared, r.Hash = true, m.hashOnFile(name)
	}
	if r == nil {
		return nil, refuse("there is no grant %q; 'toolgate grant list' shows them", name)
	}
	return r, nil
}

func suggest(word string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", diag.Nearest(word, known))
}
