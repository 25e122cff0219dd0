// Package approval keeps the calls that wait for a person, and what the person said.
package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// The space holds each request under its grant and digest. Arguments are kept
// apart, by the request's id, so that lookups do not read them.
const (
	space           = "approvals"
	requestPrefix   = "r/"
	argumentsPrefix = "a/"
	format          = 1
)

// The states of a request.
const (
	Pending  = "pending"
	Approved = "approved"
	Denied   = "denied"
)

// Request is one call, exactly, that a person is asked about.
type Request struct {
	ID        string        `json:"id"`
	Grant     string        `json:"grant"`
	Upstream  string        `json:"upstream"`
	Tool      string        `json:"tool"`
	Arguments rawjson.Value `json:"arguments,omitzero"` // less what the policy redacts
	Rule      string        `json:"rule"`
	Reason    string        `json:"reason"`
	State     string        `json:"state"`
	Created   time.Time     `json:"created"`
	Expires   time.Time     `json:"expires"`
	DecidedBy string        `json:"decided_by,omitzero"`
	Note      string        `json:"note,omitzero"`
}

type record struct {
	Format int    `json:"format"`
	Key    string `json:"key"`
	Request
}

// Desk is all requests.
type Desk struct {
	Store *store.Store
	Now   func() time.Time

	scrubbed atomic.Int64 // the space's version when the store's journal was last emptied
	latest   atomic.Pointer[snapshot]
	waiters  waiters
}

var codec = store.Codec[record]{Noun: "approval", Newest: format, FormatOf: func(r *record) int { return r.Format }}

func (d *Desk) expired(r *record) bool { return d.Now().After(r.Expires) }

func (d *Desk) waiting(r *record) bool { return r != nil && r.State == Pending && !d.expired(r) }

func erase(tx store.Tx, r *record) error {
	return errors.Join(tx.Delete(r.Key), tx.Delete(argumentsPrefix+r.ID))
}

func (d *Desk) update(ctx context.Context, change func(store.Tx) error) error {
	err := d.Store.Update(ctx, space, change)
	d.scrub(ctx)
	return err
}

// scrub takes erased arguments out of the store's journal. It goes by the version,
// so that a sweep makes up for any process that failed or died before scrubbing.
func (d *Desk) scrub(ctx context.Context) {
	version, err := d.Store.Version(ctx, space)
	if err == nil && version != d.scrubbed.Load() && d.Store.Scrub(ctx) == nil {
		d.scrubbed.Store(version)
	}
}

// Count is how many requests wait for a person.
func (d *Desk) Count(ctx context.Context) (count int, _ error) {
	s, err := d.snapshot(ctx)
	if err != nil {
		return 0, err
	}
	for _, r := range s.byID {
		if d.waiting(r) {
			count++
		}
	}
	return count, nil
}

// Pending is the requests that wait for a person, oldest first.
func (d *Desk) Pending(ctx context.Context) (requests []*Request, _ error) {
	s, err := d.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range s.byID {
		if !d.waiting(r) {
			continue
		}
		request := r.Request
		if request.Arguments, err = d.Store.Get(ctx, space, argumentsPrefix+r.ID); err != nil {
			return nil, err
		}
		if request.Arguments != nil { // or it has just been settled
			requests = append(requests, &request)
		}
	}
	slices.SortFunc(requests, func(a, b *Request) int { return a.Created.Compare(b.Created) })
	return requests, nil
}

// ErrNotPending is wrapped by the error for a request that is unknown, decided or expired.
var ErrNotPending = errors.New("no such approval is pending")

const maxNote = 2000

// ErrLongNote refuses a decision for the size of its note.
var ErrLongNote = fmt.Errorf("a note is at most %d bytes long", maxNote)

// Decide settles a request. The decision stands for as long as the request could wait.
func (d *Desk) Decide(ctx context.Context, id string, approve bool, by, note string) (decided *Request, err error) {
	if len(note) > maxNote {
		return nil, ErrLongNote
	}
	key, err := d.keyOf(ctx, id)
	if err != nil {
		return nil, err
	}
	err = d.update(ctx, func(tx store.Tx) error {
		r, err := codec.Decode(tx.Get(key))
		if err != nil {
			return err
		}
		if !d.waiting(r) || r.ID != id {
			return fmt.Errorf("%w: %.64q is unknown, decided or expired", ErrNotPending, id)
		}
		r.State, r.DecidedBy, r.Note, r.Expires = Approved, by, note, d.Now().Add(r.Expires.Sub(r.Created))
		if decided = &r.Request; !approve {
			r.State, err = Denied, tx.Delete(argumentsPrefix+r.ID)
		}
		return errors.Join(err, tx.Put(r.Key, rawjson.Encode(r)))
	})
	if err != nil {
		return nil, err
	}
	d.waiters.wake(id)
	return decided, nil
}

// Sweep erases the requests that have expired.
func (d *Desk) Sweep(ctx context.Context) error {
	d.scrub(ctx)
	s, err := d.snapshot(ctx)
	if err != nil {
		return err
	}
	var keys []string
	for _, r := range s.byID {
		if d.expired(r) {
			keys = append(keys, r.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return d.update(ctx, func(tx store.Tx) error {
		for _, key := range keys {
			r, err := codec.Decode(tx.Get(key))
			if r != nil && d.expired(r) { // it may have been opened anew
				err = erase(tx, r)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func newID() string { return "a-" + strings.ToLower(rand.Text()[:16]) }

// Summary is what the audit log says of a decision on r.
func (r *Request) Summary(note string) string {
	summary := diag.Clip(r.Tool, 200) + " of grant " + r.Grant + " on upstream " + r.Upstream
	if note != "" {
		summary += ": " + note
	}
	return summary
}

// snapshot is every request, as of a version of the space or later. It is never changed.
type snapshot struct {
	version int64
	byID    map[string]*record
}

// snapshot costs one read of the version unless the space has changed.
func (d *Desk) snapshot(ctx context.Context) (*snapshot, error) {
	version, err := d.Store.Version(ctx, space)
	if err != nil {
		return nil, err
	}
	if s := d.latest.Load(); s != nil && s.version == version {
		return s, nil
	}
	records, err := codec.DecodeValues(d.Store.List(ctx, space, requestPrefix))
	if err != nil {
		return nil, err
	}
	s := &snapshot{version, make(map[string]*record, len(records))}
	for _, r := range records {
		s.byID[r.ID] = r
	}
	d.latest.Store(s)
	return s, nil
}

// keyOf is where a request is or was stored, or "". A request never moves, so an old snapshot will do.
func (d *Desk) keyOf(ctx context.Context, id string) (string, error) {
	if s := d.latest.Load(); s != nil && s.byID[id] != nil {
		return s.byID[id].Key, nil
	}
	s, err := d.snapshot(ctx)
	if err != nil || s.byID[id] == nil {
		return "", err
	}
	return s.byID[id].Key, nil
}
