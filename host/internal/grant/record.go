package grant

import (
	"crypto/rand"
	"maps"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	Space        = "grants"
	recordFormat = 1
	// retiredPrefix, which starts no name, keys the revoked tokens that their grants have left behind.
	retiredPrefix = "revoked/"
)

// record is a grant in the store, under its name. A declared grant's upstream,
// policy, labels and expiry stay in the configuration.
type record struct {
	Format   int               `json:"format"`
	ID       string            `json:"id"`
	Hash     string            `json:"token_sha256"`
	Created  time.Time         `json:"created"`
	Declared bool              `json:"declared,omitzero"`
	Revoked  bool              `json:"revoked,omitzero"`
	Upstream string            `json:"upstream,omitzero"`
	Policy   string            `json:"policy,omitzero"`
	Labels   map[string]string `json:"labels,omitempty"`
	Expires  time.Time         `json:"expires,omitzero"`

	RetiredFrom string `json:"retired_from,omitzero"` // the grant whose revoked token this is
}

func newRecord() *record {
	return &record{Format: recordFormat, ID: strings.ToLower(rand.Text()), Created: time.Now().UTC().Truncate(time.Second)}
}

// grant is nil for the record of a declaration that is gone.
func (r *record) grant(key string, declared declarations) *Grant {
	g := &Grant{
		Name: key, ID: r.ID, Created: r.Created, Declared: r.Declared, Revoked: r.Revoked, hash: r.Hash,
		Upstream: r.Upstream, Policy: r.Policy, Labels: r.Labels, Expires: r.Expires,
	}
	if strings.HasPrefix(key, retiredPrefix) {
		g.Name = r.RetiredFrom
	}
	if r.Declared {
		d := declared.grants[key]
		if d == nil {
			return nil
		}
		g.Upstream, g.Policy, g.Labels, g.Expires, g.TokenFile = d.Upstream, d.Policy, d.Labels, d.Expires, d.TokenFile
		g.closed = declared.unusable[key] != nil
	}
	return g
}

// created reports whether this is a grant from Create that still works.
func (r *record) created() bool {
	return r != nil && !r.Declared && r.grant("", declarations{}).active()
}

var codec = store.Codec[record]{Noun: "grant", Newest: recordFormat, FormatOf: func(r *record) int { return r.Format }}

// decodeAll takes the results of a List, and leaves out what is not a grant.
func decodeAll(stored map[string][]byte, err error) (map[string]*record, error) {
	stored = maps.Clone(stored)
	maps.DeleteFunc(stored, func(key string, _ []byte) bool {
		return key == store.IdentityKey || strings.HasPrefix(key, freezePrefix)
	})
	return codec.DecodeAll(stored, err)
}

// revokedHashes are the tokens that a declaration must not bring back.
func revokedHashes(records map[string]*record) map[string]bool {
	revoked := map[string]bool{}
	for _, r := range records {
		if r.Revoked && r.Hash != "" {
			revoked[r.Hash] = true
		}
	}
	return revoked
}

// spreadRevocations revokes a token under every name that has it, as a shared store does once a table was renamed.
func spreadRevocations(records map[string]*record) {
	revoked := revokedHashes(records)
	for _, r := range records {
		r.Revoked = r.Revoked || revoked[r.Hash]
	}
}

// put never forgets a revoked token: one that r displaces gets a record of its own.
func put(tx store.Tx, name string, r *record) error {
	old, err := codec.Decode(tx.Get(name))
	if err == nil && old != nil && old.Revoked && old.Hash != "" && old.Hash != r.Hash {
		retired := newRecord()
		retired.Hash, retired.Revoked, retired.RetiredFrom = old.Hash, true, name
		err = put(tx, retiredPrefix+old.Hash, retired)
	}
	if err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return tx.Put(name, data)
}
