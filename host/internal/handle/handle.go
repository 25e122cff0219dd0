// Package handle remembers who owns what an upstream has created, and how much
// of it is alive. What counts as creating or naming is the policy's to say.
package handle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// The space holds each handle under recordPrefix, and under namePrefix the key
// of that record for each of its ids. Replicas also keep endings, under endingPrefix.
const (
	space        = "handles"
	recordPrefix = "h/"
	namePrefix   = "n/"
	endingPrefix = "e/"
	format       = 1
)

// The states of a handle. Only a live one can be named.
const (
	Live     = "live"
	Creating = "creating" // also after a crash of the gateway, when nobody learnt the outcome
	Unknown  = "unknown"
)

// Handle is one thing that an upstream created, or may have.
type Handle struct {
	ID         string           `json:"id"` // the gateway's own
	Kind       string           `json:"kind"`
	IDs        []string         `json:"ids"` // all that it answers to
	State      string           `json:"state"`
	Grant      string           `json:"grant"`
	GrantID    string           `json:"grant_id"`
	Upstream   string           `json:"upstream"`
	Process    string           `json:"process,omitzero"` // set if it ends with one
	Attributes wire.Value       `json:"attributes,omitzero"`
	Weights    map[string]int64 `json:"weights"`
	Created    time.Time        `json:"created"`
	Expires    time.Time        `json:"expires,omitzero"` // zero for never
}

type record struct {
	Format int `json:"format"`
	Handle
}

func (h *Handle) expired(now time.Time) bool { return !h.Expires.IsZero() && now.After(h.Expires) }

func (h *Handle) kindPrefix() string { return recordPrefix + h.Upstream + "/" + h.Kind + "/" }

func (h *Handle) key() string { return h.kindPrefix() + h.ID }

// nameKey is where an id is looked up among the handles that share h's namespace.
func (h *Handle) nameKey(id string) string {
	return namePrefix + h.Upstream + "/" + h.Kind + "/" + h.Process + "/" + id
}

var records = store.Codec[record]{Noun: "handle", Newest: format, FormatOf: func(r *record) int { return r.Format }}

func decode(data []byte, err error) (*Handle, error) {
	r, err := records.Decode(data, err)
	if r == nil {
		return nil, err
	}
	return &r.Handle, nil
}

func decodeAll(stored map[string][]byte, err error) (handles []*Handle, _ error) {
	all, err := records.DecodeAll(stored, err)
	for _, r := range all {
		handles = append(handles, &r.Handle)
	}
	return handles, err
}

// getter reads one key, inside a transaction or outside.
type getter func(key string) ([]byte, error)

// find is the handle with that id in place's namespace, expired or not, or nil.
func (get getter) find(place *Handle, id string) (*Handle, error) {
	key, err := get(place.nameKey(id))
	if key == nil || err != nil {
		return nil, err
	}
	return decode(get(string(key)))
}

func putRecord(tx store.Tx, h *Handle) error {
	return tx.Put(h.key(), wire.Encode(record{format, *h}))
}

func put(tx store.Tx, h *Handle) error {
	err := putRecord(tx, h)
	for _, id := range h.IDs {
		err = errors.Join(err, tx.Put(h.nameKey(id), []byte(h.key())))
	}
	return err
}

func (r *Registry) remove(tx store.Tx, h *Handle) error {
	for _, id := range h.IDs {
		key, err := tx.Get(h.nameKey(id))
		if string(key) == h.key() {
			err = errors.Join(tx.Delete(h.nameKey(id)), r.noteEnding(tx, h, id))
		}
		if err != nil {
			return err
		}
	}
	return tx.Delete(h.key())
}

// Registry is all handles.
type Registry struct {
	Store *store.Store
	Now   func() time.Time

	busy busyNames
}

func (r *Registry) getter(ctx context.Context) getter {
	return func(key string) ([]byte, error) { return r.Store.Get(ctx, space, key) }
}

// List is the handles that have not expired, oldest first.
func (r *Registry) List(ctx context.Context) ([]*Handle, error) {
	handles, err := decodeAll(r.Store.List(ctx, space, recordPrefix))
	now := r.Now()
	handles = slices.DeleteFunc(handles, func(h *Handle) bool { return h.expired(now) })
	slices.SortFunc(handles, func(a, b *Handle) int { return a.Created.Compare(b.Created) })
	return handles, err
}

// Release forgets the one handle that has that id, as its own or as the server's.
func (r *Registry) Release(ctx context.Context, id string) (*Handle, error) {
	handles, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	// An agent may have chosen another record's id as a name, so those come first.
	if i := slices.IndexFunc(handles, func(h *Handle) bool { return h.ID == id }); i >= 0 {
		return handles[i], r.forget(ctx, handles[i:i+1])
	}
	switch handles = slices.DeleteFunc(handles, func(h *Handle) bool { return !slices.Contains(h.IDs, id) }); len(handles) {
	case 0:
		return nil, fmt.Errorf("no handle has the id %q; see 'toolgate handle list'", id)
	case 1:
		return handles[0], r.forget(ctx, handles)
	}
	return nil, fmt.Errorf("%d handles answer to %q; use the ID from 'toolgate handle list'", len(handles), id)
}

// Keeps reports whether a process has handles that would be lost with it. In doubt, it does.
func (r *Registry) Keeps(ctx context.Context, process string) bool {
	handles, err := r.List(ctx)
	return err != nil || slices.ContainsFunc(handles, func(h *Handle) bool { return h.Process == process })
}

// EndProcesses forgets the handles of the processes whose ids start with prefix.
func (r *Registry) EndProcesses(ctx context.Context, prefix string) error {
	handles, err := decodeAll(r.Store.List(ctx, space, recordPrefix))
	if err != nil {
		return err
	}
	return r.forget(ctx, slices.DeleteFunc(handles, func(h *Handle) bool { return h.Process == "" || !strings.HasPrefix(h.Process, prefix) }))
}

func (r *Registry) forget(ctx context.Context, handles []*Handle) error {
	if len(handles) == 0 {
		return nil
	}
	return r.Store.Update(ctx, space, func(tx store.Tx) (err error) {
		for _, h := range handles {
			err = errors.Join(err, r.remove(tx, h))
		}
		return err
	})
}
