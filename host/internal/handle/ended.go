package handle

import (
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// ending stands in for busyNames among replicas, which cannot see each other's
// calls. It keeps an ended handle's id for its owner for as long as a call that
// names it could still run, and costs such calls no write.
type ending struct {
	Format  int       `json:"format"`
	GrantID string    `json:"grant_id,omitzero"`
	At      time.Time `json:"at"`
}

var endings = store.Codec[ending]{Noun: "ended handle", Newest: format, FormatOf: func(e *ending) int { return e.Format }}

func (h *Handle) endingKey(id string) string {
	return endingPrefix + h.Upstream + "/" + h.Kind + "/" + id
}

// shares reports whether another replica's calls can name h.
func (r *Registry) shares(h *Handle) bool { return r.Store.Shared() && h.Process == "" }

func (r *Registry) noteEnding(tx store.Tx, h *Handle, id string) error {
	if !r.shares(h) || h.State != Live {
		return nil
	}
	e := ending{format, h.GrantID, r.Now()}
	if h.expired(e.At) {
		e.At = h.Expires
	}
	return tx.Put(h.endingKey(id), wire.Encode(e))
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

// sweepEndings reads those of h's kind once a timeout, not once a create. The
// time of the last sweep is kept as the ending of the empty id.
func (t *Ticket) sweepEndings(tx store.Tx, h *Handle) error {
	if !t.registry.shares(h) {
		return nil
	}
	prefix := h.endingKey("")
	if last, err := endings.Decode(tx.Get(prefix)); err != nil || t.recent(last) {
		return err
	}
	all, err := endings.DecodeAll(tx.List(prefix))
	if err != nil {
		return err
	}
	for key, e := range all {
		if t.recent(e) {
			continue
		}
		if err := tx.Delete(key); err != nil {
			return err
		}
	}
	return tx.Put(prefix, wire.Encode(ending{Format: format, At: t.registry.Now()}))
}
