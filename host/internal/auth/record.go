package auth

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	Space        = "grants"
	recordFormat = 1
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

func decode(name string, data []byte) (*record, error) {
	var r record
	err := json.Unmarshal(data, &r)
	if r.Format > recordFormat {
		return nil, fmt.Errorf("the stored grant %q has format %d and this toolgate knows formats up to %d; use a newer toolgate", name, r.Format, recordFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("the stored grant %q is damaged: %w", name, err)
	}
	return &r, nil
}

// decodeAll takes the results of a List.
func decodeAll(found map[string][]byte, err error) (map[string]*record, error) {
	if err != nil {
		return nil, err
	}
	records := make(map[string]*record, len(found))
	for name, data := range found {
		if records[name], err = decode(name, data); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// get is nil if there is no such record.
func get(tx store.Tx, name string) (*record, error) {
	data, err := tx.Get(name)
	if data == nil || err != nil {
		return nil, err
	}
	return decode(name, data)
}

func put(tx store.Tx, name string, r *record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return tx.Put(name, data)
}
