package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const nameRule = "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit"

var validName = regexp.MustCompile("^" + config.NamePattern + "$")

// Refusal is an error that lies in what was asked, not in the store or a file.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

// Refuse makes a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// ErrNoGrant is wrapped by the refusal of a name that no grant has.
var ErrNoGrant = errors.New("there is no grant")

// NoGrant refuses a name that no grant has.
func NoGrant(name string) error {
	if !validName.MatchString(name) || len(name) >= minTokenLength { // not quoted back: it may be a token
		return Refuse("%w of that name; 'toolgate grant list' shows them", ErrNoGrant)
	}
	return Refuse("%w %q; 'toolgate grant list' shows them", ErrNoGrant, name)
}

// Create makes a grant with the Name, Upstream, Policy, Labels and Expires of want.
// The token that it returns is kept nowhere. The caller checks the upstream and the policy.
func (d *Directory) Create(ctx context.Context, want Grant) (*Grant, string, error) {
	if err := d.declarations().checkNew(&want); err != nil {
		return nil, "", err
	}
	token, r := newToken(tokenPrefix), newRecord()
	r.Hash, r.Upstream, r.Policy, r.Labels, r.Expires = hashToken(token), want.Upstream, want.Policy, want.Labels, want.Expires
	err := d.commit(ctx, func(tx store.Tx) error {
		old, err := codec.Decode(tx.Get(want.Name))
		if err != nil {
			return err
		}
		if old.created() {
			return Refuse("grant %q already exists; rotate it for a new token, or revoke it to free the name", want.Name)
		}
		return put(tx, want.Name, r)
	})
	if err != nil {
		return nil, "", err
	}
	return r.grant(want.Name, declarations{}), token, nil
}

func (d declarations) checkNew(want *Grant) error {
	switch {
	case !validName.MatchString(want.Name):
		return Refuse("%q cannot name a grant; %s", want.Name, nameRule)
	case d.grants[want.Name] != nil:
		return Refuse("grant %q already exists: it is declared in the configuration", want.Name)
	case want.expired():
		return Refuse("the expiry %s has already passed", want.Expires.Format(time.RFC3339))
	}
	return CheckLabels(want.Labels)
}

// CheckLabels refuses keys that no grant can have.
func CheckLabels(labels map[string]string) error {
	for key := range labels {
		if !validName.MatchString(key) {
			return Refuse("%q cannot name a label; %s", key, nameRule)
		}
	}
	return nil
}

// Rotate replaces a grant's token and keeps its ID. For a declared grant it rewrites
// the token file, and lifts a revocation if told to reinstate it.
func (d *Directory) Rotate(ctx context.Context, name string, reinstate bool) (g *Grant, token string, _ error) {
	declared, token := d.declarations(), newToken(tokenPrefix)
	err := d.commit(ctx, func(tx store.Tx) error {
		r, err := declared.find(tx, name)
		if err != nil {
			return err
		}
		if !r.Revoked {
			records, err := decodeAll(tx.List(""))
			if err != nil {
				return err
			}
			r.Revoked = revokedHashes(records)[r.Hash] // under another name
		}
		if err := checkRotation(name, r.grant(name, declared), reinstate); err != nil {
			return err
		}
		r.Hash, r.Revoked = hashToken(token), false
		if err := put(tx, name, r); err != nil {
			return err
		}
		if g = r.grant(name, declared); g.Declared {
			return writeToken(g.TokenFile, token)
		}
		return nil
	})
	if err == nil && g.closed {
		err = d.Declare(ctx, d.declarations().grants) // its file is good now
	}
	if err != nil {
		return nil, "", err
	}
	return g, token, nil
}

func checkRotation(name string, g *Grant, reinstate bool) error {
	switch {
	case g == nil:
		return Refuse("grant %q is no longer declared in the configuration", name)
	case !g.Declared && !g.active():
		return Refuse("grant %q is %s; create it again", name, g.Status())
	case g.Revoked && !reinstate:
		return Refuse("grant %q is revoked; to let it work again with a new token, run 'toolgate grant rotate %[1]s --reinstate'", name)
	case g.expired():
		return Refuse("grant %q is expired; change its expiry in the configuration", name)
	}
	return nil
}

// Revoke stops a grant's token from working. Revoking it again changes nothing.
func (d *Directory) Revoke(ctx context.Context, name string) (*Grant, error) {
	declared := d.declarations()
	var revoked atomic.Pointer[record] // the change may run again after this has returned
	err := d.enforce(ctx, func(tx store.Tx) error {
		r, err := declared.find(tx, name)
		if err != nil {
			return err
		}
		r.Revoked = true
		revoked.Store(r)
		return put(tx, name, r)
	})
	if err != nil {
		return nil, err
	}
	r := revoked.Load()
	if g := r.grant(name, declared); g != nil {
		return g, nil
	}
	// It has left the file, but another replica may be serving it.
	return &Grant{Name: name, ID: r.ID, Created: r.Created, Declared: true, Revoked: true}, nil
}

// List is every grant by name, revoked and expired ones included. It writes nothing.
func (d *Directory) List(ctx context.Context) ([]*Grant, error) {
	stored, err := d.options.Store.List(ctx, Space, "")
	if err != nil {
		return nil, err
	}
	return d.listIn(stored)
}

func (d *Directory) listIn(stored map[string][]byte) ([]*Grant, error) {
	d.mu.Lock()
	declared := d.declared
	stored, err := d.withUnsaved(stored)
	d.mu.Unlock()
	records, err := decodeAll(stored, err)
	if err != nil {
		return nil, err
	}
	return declared.list(records), nil
}

// Known is List as of a moment ago, which a gateway has even while its store fails.
func (d *Directory) Known(ctx context.Context) ([]*Grant, error) {
	if d.wake == nil {
		return d.List(ctx)
	}
	d.awaitSync(catchUpTimeout)
	d.mu.Lock()
	stored := d.stored
	d.mu.Unlock()
	return d.listIn(stored)
}

// Find is the grant of that name in List.
func (d *Directory) Find(ctx context.Context, name string) (*Grant, error) {
	grants, err := d.List(ctx)
	if i := slices.IndexFunc(grants, func(g *Grant) bool { return g.Name == name }); i >= 0 {
		return grants[i], nil
	}
	return nil, cmp.Or(err, NoGrant(name))
}

func (d declarations) list(records map[string]*record) (grants []*Grant) {
	spreadRevocations(records)
	revoked := revokedHashes(records)
	for name := range d.grants {
		if d.unrecorded(name, records[name]) {
			records[name] = &record{Declared: true, Revoked: revoked[d.hashOnFile(name)]}
		}
	}
	for name, r := range records {
		if g := r.grant(name, d); g != nil && !strings.HasPrefix(name, retiredPrefix) {
			grants = append(grants, g)
		}
	}
	return sortByName(grants)
}

// unrecorded reports whether name is declared but no gateway has recorded that.
func (d declarations) unrecorded(name string, r *record) bool {
	return d.grants[name] != nil && (r == nil || !r.Declared && !r.created())
}

// hashOnFile is empty for a broken token file, which must not stand in the way of revoking or rotating.
func (d declarations) hashOnFile(name string) string {
	token, err := ReadToken(d.grants[name].TokenFile)
	if err != nil {
		return ""
	}
	return hashToken(token)
}

func (d declarations) find(tx store.Tx, name string) (*record, error) {
	if !validName.MatchString(name) {
		return nil, NoGrant(name)
	}
	r, err := codec.Decode(tx.Get(name))
	if d.unrecorded(name, r) {
		r = newRecord()
		r.Declared, r.Hash = true, d.hashOnFile(name)
	}
	if err == nil && r == nil {
		err = NoGrant(name)
	}
	return r, err
}
