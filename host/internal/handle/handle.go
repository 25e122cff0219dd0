// Package handle remembers who owns what an upstream has created, and how much
// of it is alive. What counts as creating or naming is the policy's to say.
package handle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// The keys of the space. U is an upstream, K a kind, and TIME sorts as time does.
// Whatever is derived from a handle is written in the transaction that writes it.
const (
	space = "handles"

	recordPrefix      = "r/" // r/U/K/ID: the handle
	namePrefix        = "n/" // n/U/K/PROCESS/NAME: the key of the handle that answers to it
	expiryPrefix      = "x/" // x/U/K/TIME/ID: the key of a handle that expires then
	processPrefix     = "p/" // p/PROCESS/TIME/ID: the key of a handle that ends with it, or then
	totalPrefix       = "t/" // t/U/K/SCOPE: what the handles in a scope add up to
	endingPrefix      = "e/" // e/U/K/NAME: when its handle ended, among replicas
	endingOrderPrefix = "o/" // o/U/K/TIME/NAME: the key of an ending from then
	formatOnePrefix   = "h/" // h/U/K/ID: a handle that is yet to be migrated

	format = 2
)

// batch bounds the handles that one transaction removes or migrates, so that
// other writers get their turns.
const batch = 32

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
	Attributes rawjson.Value    `json:"attributes,omitzero"`
	Weights    map[string]int64 `json:"weights"`
	Created    time.Time        `json:"created"`
	Expires    time.Time        `json:"expires,omitzero"` // zero for never
}

type record struct {
	Format int `json:"format"`
	Handle
}

func (h *Handle) expired(now time.Time) bool { return !h.Expires.IsZero() && now.After(h.Expires) }

// kindKey starts the keys under prefix of the handles that share h's upstream and kind.
func (h *Handle) kindKey(prefix string) string { return prefix + h.Upstream + "/" + h.Kind + "/" }

func (h *Handle) key() string { return h.kindKey(recordPrefix) + h.ID }

// nameKey is where an id is looked up among the handles that share h's namespace.
func (h *Handle) nameKey(id string) string { return string(h.appendNameKey(nil, id)) }

func (h *Handle) appendNameKey(key []byte, id string) []byte {
	for _, part := range []string{namePrefix, h.Upstream, "/", h.Kind, "/", h.Process, "/", id} {
		key = append(key, part...)
	}
	return key
}

var records = store.Codec[record]{Noun: "handle", Newest: format, FormatOf: func(r *record) int { return r.Format }}

func decode(data []byte, err error) (*Handle, error) {
	r, err := records.Decode(data, err)
	if r == nil {
		return nil, err
	}
	return &r.Handle, nil
}

// lookUp is the handle with that id in place's namespace, expired or not, or nil.
func lookUp(tx store.Tx, place *Handle, id string) (*Handle, error) {
	key, err := tx.Get(place.nameKey(id))
	if key == nil || err != nil {
		return nil, err
	}
	return decode(tx.Get(string(key)))
}

// Registry is all handles.
type Registry struct {
	Store *store.Store
	Now   func() time.Time

	cache     cache
	busy      busyNames
	unsettled unsettled
}

// List is the handles that have not expired, oldest first.
func (r *Registry) List(ctx context.Context) ([]*Handle, error) {
	byID := map[string]*Handle{}
	for _, prefix := range []string{formatOnePrefix, recordPrefix} { // in the direction of a migration, to miss none
		stored, err := records.DecodeValues(r.Store.List(ctx, space, prefix))
		if err != nil {
			return nil, err
		}
		for _, record := range stored {
			byID[record.ID] = &record.Handle
		}
	}
	delete(byID, "") // the fences
	now := r.Now()
	handles := slices.DeleteFunc(slices.Collect(maps.Values(byID)), func(h *Handle) bool { return h.expired(now) })
	slices.SortFunc(handles, func(a, b *Handle) int { return a.Created.Compare(b.Created) })
	return handles, nil
}

// Release forgets the one handle that has that id, as its own or as the server's.
func (r *Registry) Release(ctx context.Context, id string) (*Handle, error) {
	handles, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	// An agent may have chosen another record's id as a name, so those come first.
	if i := slices.IndexFunc(handles, func(h *Handle) bool { return h.ID == id }); i >= 0 {
		return handles[i], r.forget(ctx, handles[i])
	}
	switch handles = slices.DeleteFunc(handles, func(h *Handle) bool { return !slices.Contains(h.IDs, id) }); len(handles) {
	case 0:
		return nil, fmt.Errorf("no handle has the id %q; see 'toolgate handle list'", id)
	case 1:
		return handles[0], r.forget(ctx, handles[0])
	}
	return nil, fmt.Errorf("%d handles answer to %q; use the ID from 'toolgate handle list'", len(handles), id)
}

func (r *Registry) forget(ctx context.Context, h *Handle) error {
	if err := r.migrate(ctx); err != nil {
		return err
	}
	return r.update(ctx, func(tx store.Tx) error { return r.remove(tx, h.key()) })
}

// Keeps reports whether a process has handles that would be lost with it. In doubt, it does.
func (r *Registry) Keeps(ctx context.Context, process string) bool {
	if r.migrate(ctx) != nil {
		return true
	}
	prefix := processPrefix + process + "/"
	alive, err := r.Store.Draft(ctx, space).Range(prefix+timeKey(r.Now()), store.After(prefix), 1)
	return err != nil || len(alive) > 0
}

// EndProcesses forgets the handles of the processes whose ids start with prefix.
func (r *Registry) EndProcesses(ctx context.Context, prefix string) error {
	err := r.migrate(ctx)
	for more := true; more && err == nil; {
		more, err = r.removeBatch(ctx, processPrefix+prefix, store.After(processPrefix+prefix))
	}
	return err
}
