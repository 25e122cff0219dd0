package oauth

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	space        = "oauth"
	familyFormat = 1
	codeLifetime = 2 * time.Minute
	maxFamilies  = 64 // per grant
)

// family is one consent and the tokens that descend from it. Its key in the store
// is the grant's ID, a slash and a random part.
type family struct {
	Format      int       `json:"format"`
	Fingerprint string    `json:"grant_fingerprint"`
	Client      string    `json:"client_sha256"`
	Redirect    string    `json:"redirect"`
	Challenge   string    `json:"challenge"`
	Resource    string    `json:"resource"`
	Next        string    `json:"next_sha256"`   // the code or refresh token that is not yet spent
	Access      []string  `json:"access_sha256"` // the last two, for requests that overlap a refresh
	Used        time.Time `json:"used"`
	Expires     time.Time `json:"expires"`
}

// ticket is what a code or token holds. The signature shows that it was once issued,
// so reuse is seen without a list of spent ones. The secret, of which the store has
// only a hash, keeps someone who has read the store from making one that works.
type ticket struct {
	Family  string    `json:"f"`
	Secret  string    `json:"s"`
	Expires time.Time `json:"e,omitzero"` // of an access token
}

func (t ticket) grantID() string { return t.Family[:strings.LastIndexByte(t.Family, '/')] }

func (s *Server) mint(k kind, key string, expires time.Time) (string, error) {
	return s.signer.sign(k, ticket{key, rand.Text(), expires.UTC()})
}

// startFamily returns the authorization code.
func (s *Server) startFamily(ctx context.Context, req *request, grant *auth.Grant) (string, error) {
	key, now := grant.ID+"/"+rand.Text(), s.Now()
	code, err := s.mint(codeKind, key, time.Time{})
	if err != nil {
		return "", err
	}
	f := &family{
		Format: familyFormat, Fingerprint: grant.Fingerprint(), Client: req.Client, Redirect: req.Redirect,
		Challenge: req.Challenge, Resource: req.Resource, Next: digest(code), Used: now, Expires: now.Add(codeLifetime),
	}
	return code, s.Store.Update(ctx, space, func(tx store.Tx) error {
		live, err := prune(tx, grant.ID+"/", now)
		if err != nil {
			return err
		}
		if len(live) >= maxFamilies {
			idlest := slices.MinFunc(slices.Collect(maps.Keys(live)), func(a, b string) int { return live[a].Used.Compare(live[b].Used) })
			if err := tx.Delete(idlest); err != nil {
				return err
			}
		}
		return putFamily(tx, key, f)
	})
}

// Sweep deletes the families that have expired.
func (s *Server) Sweep(ctx context.Context) error {
	return s.Store.Update(ctx, space, func(tx store.Tx) error {
		_, err := prune(tx, "", s.Now())
		return err
	})
}

// prune deletes the expired families under a prefix, and has the rest.
func prune(tx store.Tx, prefix string, now time.Time) (map[string]*family, error) {
	records, err := tx.List(prefix)
	if err != nil {
		return nil, err
	}
	live := map[string]*family{}
	for key, data := range records {
		f, err := decodeFamily(data, nil)
		if err != nil {
			return nil, err
		}
		if now.Before(f.Expires) {
			live[key] = f
		} else if err := tx.Delete(key); err != nil {
			return nil, err
		}
	}
	return live, nil
}

// decodeFamily takes the results of a Get, and is nil if there is no such family.
func decodeFamily(data []byte, err error) (*family, error) {
	if data == nil || err != nil {
		return nil, err
	}
	var f family
	err = json.Unmarshal(data, &f)
	if f.Format > familyFormat {
		return nil, fmt.Errorf("a stored OAuth consent has format %d and this toolgate knows formats up to %d; use a newer toolgate", f.Format, familyFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("a stored OAuth consent is damaged: %w", err)
	}
	return &f, nil
}

func putFamily(tx store.Tx, key string, f *family) error {
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return tx.Put(key, data)
}
