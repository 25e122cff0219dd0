package handle

import (
	"errors"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// ending stands in for busyNames among replicas, which cannot see each other's
// calls. It keeps an ended handle's id for its owner for as long as a call that
// names it could still run, and costs such calls no write.
type ending struct {
	Format  int       `json:"format"`
	GrantID string    `json:"grant_id,omitzero"`
	At      time.Time `json:"at"`
}

const (
	endingFormat     = 1
	endingsPerCreate = 8
)

var endings = store.Codec[ending]{Noun: "ended handle", Newest: endingFormat, FormatOf: func(e *ending) int { return e.Format }}

func (h *Handle) endingKey(id string) string { return h.kindKey(endingPrefix) + id }

// shares reports whether another replica's calls can name h.
func (r *Registry) shares(h *Handle) bool { return r.Store.Shared() && h.Process == "" }

func (r *Registry) noteEnding(tx store.Tx, h *Handle, id string) error {
	if !r.shares(h) || h.State != Live {
		return nil
	}
	e := ending{endingFormat, h.GrantID, r.Now()}
	if h.expired(e.At) {
		e.At = h.Expires
	}
	return errors.Join(tx.Put(h.endingKey(id), rawjson.Encode(e)), orderEnding(tx, h, id, e.At))
}

func orderEnding(tx store.Tx, h *Handle, id string, at time.Time) error {
	return tx.Put(h.kindKey(endingOrderPrefix)+timeKey(at)+"/"+id, []byte(h.endingKey(id)))
}

func (t *Ticket) recent(e *ending) bool {
	return e != nil && t.registry.Now().Sub(e.At) <= t.caller.Timeout
}

// keptForAnother reports whether another grant's call may still name that id.
func (t *Ticket) keptForAnother(tx store.Tx, h *Handle, id string) (bool, error) {
	if !t.registry.shares(h) {
		return false, nil
	}
	e, err := endings.Decode(tx.Get(h.endingKey(id)))
	return t.recent(e) && e.GrantID != h.GrantID, err
}

// sweepEndings removes some old endings of h's kind: more than a handle usually leaves.
func (t *Ticket) sweepEndings(tx store.Tx, h *Handle) error {
	if !t.registry.shares(h) {
		return nil
	}
	prefix := h.kindKey(endingOrderPrefix)
	old, err := tx.Range(prefix, prefix+timeKey(t.registry.Now().Add(-t.caller.Timeout)), endingsPerCreate)
	if err != nil {
		return err
	}
	for entry, key := range old {
		e, err := endings.Decode(tx.Get(string(key)))
		if err == nil && !t.recent(e) { // the name may have ended again since
			err = tx.Delete(string(key))
		}
		if err := errors.Join(err, tx.Delete(entry)); err != nil {
			return err
		}
	}
	return nil
}

// busyNames counts the calls under way that name each id. Such an id cannot be
// claimed even once its handle has ended, or the call could land on the new one.
type busyNames struct {
	mu    sync.Mutex
	calls map[busyName]int
}

type busyName struct{ upstream, kind, process, id string }

func (b *busyNames) add(parts []part, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls == nil {
		b.calls = map[busyName]int{}
	}
	for _, c := range parts {
		if c.Role == policy.Create {
			continue
		}
		for _, id := range c.IDs {
			h := c.handles[0]
			name := busyName{h.Upstream, h.Kind, h.Process, id}
			if b.calls[name] += n; b.calls[name] == 0 {
				delete(b.calls, name)
			}
		}
	}
}

func (b *busyNames) has(h *Handle, id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[busyName{h.Upstream, h.Kind, h.Process, id}] > 0
}

func (t *Ticket) dropNames() {
	if t.holding {
		t.registry.busy.add(t.parts, -1)
	}
	t.holding = false
}
