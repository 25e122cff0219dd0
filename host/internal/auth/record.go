package auth

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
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
}

func newRecord() *record {
	return &record{Format: recordFormat, ID: strings.ToLower(rand.Text()), Created: time.Now().UTC().Truncate(time.Second)}
}

// grant is nil for the record of a declaration that is gone.
func (r *record) grant(name string, declared map[string]*config.Grant) *Grant {
	g := &Grant{
		Name: name, ID: r.ID, Created: r.Created, Declared: r.Declared, Revoked: r.Revoked, hash: r.Hash,
		Upstream: r.Upstream, Policy: r.Policy, Labels: r.Labels, Expires: r.Expires,
	}
	if r.Declared {
		d := declared[name]
		if d == nil {
			return nil
		}
		g.Upstream, g.Policy, g.Labels, g.Expires = d.Upstream, d.Policy, d.Labels, d.Expires
	}
	return g
}

// created reports whether this is a grant from Create that still works.
func (r *record) created() bool {
	return r != nil && !r.Declared && r.grant("", nil).refusal() == nil
}

var codec = store.Codec[record]{Noun: "grant", Newest: recordFormat, FormatOf: func(r *record) int { return r.Format }}

// decodeAll takes the results of a List.
var decodeAll = codec.DecodeAll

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

// put never forgets a revoked token: one that r displaces gets a record of its own.
func put(tx store.Tx, name string, r *record) error {
	old, err := codec.Decode(tx.Get(name))
	if err == nil && old != nil && old.Revoked && old.Hash != "" && old.Hash != r.Hash {
		retired := newRecord()
		retired.Hash, retired.Revoked = old.Hash, true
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
