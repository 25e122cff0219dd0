package handle

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Changes reports whether the call's outcome must be recorded.
func (t *Ticket) Changes() bool {
	return slices.ContainsFunc(t.parts, func(c part) bool { return c.Role == policy.Release || c.Reserves() })
}

// Cancel gives back what a call reserved that never reached the upstream.
func (t *Ticket) Cancel(ctx context.Context) error {
	return t.settle(ctx, func(*policy.Step) policy.Settlement { return policy.Settlement{Fate: policy.Failed} })
}

// Settle records what came of the call. The reply is empty if none came.
func (t *Ticket) Settle(ctx context.Context, call *policy.Input, reply wire.Reply) error {
	return t.settle(ctx, func(s *policy.Step) policy.Settlement { return s.Settle(call, reply.Result, reply.Error) })
}

func (t *Ticket) settle(ctx context.Context, read func(*policy.Step) policy.Settlement) error {
	defer t.dropNames()
	if !t.Changes() {
		return nil
	}
	outcomes := make([]policy.Settlement, len(t.parts))
	for i, c := range t.parts {
		outcomes[i] = read(c.Step)
	}
	err := t.write(ctx, outcomes)
	// An extension is not taken back later: if that was written after all, a second time would shorten its life.
	if err != nil && !slices.ContainsFunc(t.parts, func(c part) bool { return c.Role == policy.Extend }) {
		t.registry.unsettled.add(func(ctx context.Context) error { return t.write(ctx, outcomes) })
	}
	return err
}

func (t *Ticket) write(ctx context.Context, outcomes []policy.Settlement) error {
	if err := t.registry.migrate(ctx); err != nil {
		return err
	}
	return t.registry.update(ctx, func(tx store.Tx) (err error) {
		for i := range t.parts {
			switch c, o := &t.parts[i], outcomes[i]; {
			case c.Role == policy.Create:
				err = errors.Join(err, t.settleCreation(tx, c, o))
			case c.Role == policy.Extend && o.Fate == policy.Failed:
				err = errors.Join(err, shiftExpiry(tx, c, -c.Duration))
			case c.Role == policy.Release && o.Fate == policy.Succeeded:
				for _, h := range c.handles {
					err = errors.Join(err, t.registry.remove(tx, h.key()))
				}
			}
		}
		return err
	})
}

// settleCreation counts the handle's life from now, so that it never expires here
// before it does on the server.
func (t *Ticket) settleCreation(tx store.Tx, c *part, o policy.Settlement) error {
	h := *c.handles[0]
	if o.Fate == policy.Failed {
		return t.registry.remove(tx, h.key())
	}
	if reserved, err := tx.Get(h.key()); err != nil || reserved == nil && (h.Process != "" || o.Fate == policy.Unknown) {
		return err // its process has ended, or an operator has released it
	}
	h.Created = t.registry.Now()
	h.State, h.Expires = Unknown, h.Created.Add(lifeIfUnknown(c))
	if o.Fate == policy.Unknown {
		return putRecord(tx, &h)
	}
	h.State, h.IDs, h.Attributes = Live, slices.Clone(o.IDs), o.Attributes
	for _, name := range c.IDs { // one that has meanwhile become another handle's id stays that one's
		holder, err := lookUp(tx, &h, name)
		if err != nil {
			return err
		}
		if holder != nil && holder.ID != h.ID {
			h.IDs = slices.DeleteFunc(h.IDs, func(id string) bool { return id == name })
		}
	}
	if c.Duration == 0 {
		h.Expires = time.Time{}
	}
	return put(tx, &h) // an id that the server has used again now names the new handle
}

// Filter leaves only the caller's own handles in a result that lists handles. It
// returns the rule of a listing that cannot be filtered, and then no result.
func (t *Ticket) Filter(ctx context.Context, result rawjson.Value) (_ rawjson.Value, unreadable string, _ error) {
	for _, c := range t.parts {
		if c.Role != policy.List {
			continue
		}
		var failure error
		owned := map[string]bool{}
		filtered, ok := c.Filter(result, func(id string) bool {
			if _, known := owned[id]; !known && failure == nil {
				var h *Handle
				h, failure = t.find(ctx, c.Kind, id)
				owned[id] = t.owns(h)
			}
			return owned[id]
		})
		if !ok || failure != nil {
			return nil, c.Rule, failure
		}
		result = filtered
	}
	return result, "", nil
}

// maxUnsettled is far more than can be in flight when a store begins to fail, after which nothing is reserved.
const maxUnsettled = 100_000

// unsettled is the outcomes that the store could not take.
type unsettled struct {
	mu     sync.Mutex
	writes []func(context.Context) error
}

func (u *unsettled) add(writes ...func(context.Context) error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = append(u.writes, writes[:min(len(writes), maxUnsettled-len(u.writes))]...)
}

// Retry records the outcomes that could not be written when their calls ended, so that a
// full disk neither loses a sandbox nor leaves a place taken. Called twice a second, it also keeps the cache fresh.
func (r *Registry) Retry(ctx context.Context) error {
	r.refreshCache(ctx)
	r.unsettled.mu.Lock()
	writes := r.unsettled.writes
	r.unsettled.writes = nil
	r.unsettled.mu.Unlock()
	for i, write := range writes {
		if err := write(ctx); err != nil {
			r.unsettled.add(writes[i:]...)
			return err
		}
	}
	return nil
}
