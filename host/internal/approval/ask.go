package approval

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// Query is a call that needs approval.
type Query struct {
	Request    // its grant, upstream, tool, rule, reason and the arguments to show
	GrantID    string
	Exact      rawjson.Value // the arguments that would be sent
	Expiry     time.Duration
	MaxPending int
	Joined     string // the request that this call has waited on, if it has
}

// key binds an approval to the grant, the tool and the exact arguments.
func (q *Query) key() string {
	return requestPrefix + q.GrantID + "/" + rawjson.Digest(rawjson.Quote(q.Upstream), rawjson.Quote(q.Tool), q.Exact)
}

// The errors of Ask that are answers, not failures.
var (
	ErrTooMany = errors.New("the grant has too many approvals pending")
	ErrSpent   = errors.New("the approval was used by an identical call, or has expired")
)

// Ask returns the request for a call, and opens one if there is none. One that
// comes back Approved is used up: the caller alone may run the call.
func (d *Desk) Ask(ctx context.Context, q *Query) (answer *Request, opened bool, err error) {
	key := q.key()
	err = d.update(ctx, func(tx store.Tx) error {
		r, err := codec.Decode(tx.Get(key))
		if err != nil {
			return err
		}
		opened = r == nil || d.expired(r)
		if q.Joined != "" && (opened || r.ID != q.Joined) { // or what has just run could be approved again
			return ErrSpent
		}
		if !opened {
			if answer = &r.Request; r.State == Approved {
				return erase(tx, r)
			}
			return nil
		}
		if r != nil {
			err = erase(tx, r)
		}
		if err == nil {
			answer, err = d.open(tx, q, key)
		}
		return err
	})
	if err != nil {
		return nil, false, err
	}
	return answer, opened, nil
}

func (d *Desk) open(tx store.Tx, q *Query, key string) (*Request, error) {
	others, err := codec.DecodeValues(tx.List(requestPrefix + q.GrantID + "/"))
	if err != nil {
		return nil, err
	}
	pending := 0
	for _, other := range others {
		if d.waiting(other) {
			pending++
		}
	}
	if pending >= q.MaxPending {
		return nil, ErrTooMany
	}
	r := &record{Format: format, Key: key, Request: q.Request}
	r.ID, r.State, r.Created, r.Arguments = newID(), Pending, d.Now().UTC(), nil
	r.Expires = r.Created.Add(q.Expiry)
	return &r.Request, errors.Join(tx.Put(key, rawjson.Encode(r)), tx.Put(argumentsPrefix+r.ID, q.Arguments))
}
