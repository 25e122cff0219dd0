package grant

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	freezePrefix = "freeze/"
	// freezeFormat is above a grant's, so that a replica which knows no freezes stops serving when it meets one.
	freezeFormat = 2
)

// Scope selects the calls that match all that it sets. The zero value selects all.
type Scope struct {
	Grant    string            `json:"grant,omitzero"` // a name, so that it holds for whoever has it
	Labels   map[string]string `json:"labels,omitempty"`
	Upstream string            `json:"upstream,omitzero"`
	// Restored is the scope of the gateway's own freeze of a store that may lack revocations.
	Restored bool `json:"restored,omitzero"`
}

// Freeze denies the calls in its scope.
type Freeze struct {
	Scope
	Since  time.Time `json:"since"`
	By     string    `json:"by"`
	Reason string    `json:"reason,omitzero"`
}

type freezeRecord struct {
	Format int `json:"format"`
	Freeze
}

var freezeCodec = store.Codec[freezeRecord]{Noun: "freeze", Newest: freezeFormat, FormatOf: func(r *freezeRecord) int { return r.Format }}

// Covers reports whether the scope has that grant's calls.
func (s Scope) Covers(g *Grant) bool {
	for key, value := range s.Labels {
		if has, set := g.Labels[key]; !set || has != value {
			return false
		}
	}
	return (s.Grant == "" || s.Grant == g.Name) && (s.Upstream == "" || s.Upstream == g.Upstream)
}

// IsZero reports whether the scope sets nothing.
func (s Scope) IsZero() bool { return s.key() == Scope{}.key() }

func (s Scope) key() string { return freezePrefix + string(rawjson.Encode(s)) }

func (s Scope) String() string {
	var parts []string
	if s.Grant != "" {
		parts = append(parts, "grant "+s.Grant)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		parts = append(parts, "label "+key+"="+s.Labels[key])
	}
	if s.Upstream != "" {
		parts = append(parts, "upstream "+s.Upstream)
	}
	if s.Restored {
		return "all calls, on a store that may lack revocations"
	}
	if len(parts) == 0 {
		return "all calls"
	}
	return "the calls with " + strings.Join(parts, " and ")
}

func putFreeze(tx store.Tx, f *Freeze) error {
	return tx.Put(f.key(), rawjson.Encode(freezeRecord{freezeFormat, *f}))
}

// freezesIn has the oldest first.
func freezesIn(tx store.Tx) (freezes []*Freeze, _ error) {
	records, err := freezeCodec.DecodeValues(tx.List(freezePrefix))
	for _, r := range records {
		freezes = append(freezes, &r.Freeze)
	}
	slices.SortFunc(freezes, func(a, b *Freeze) int { return a.Since.Compare(b.Since) })
	return freezes, err
}

// Freezes are those in force, oldest first.
func (d *Directory) Freezes() []*Freeze { return d.current.Load().freezes }

// Frozen is a freeze that covers the grant, as it was or as it is now, or nil.
func (d *Directory) Frozen(g *Grant) *Freeze {
	for _, f := range d.Freezes() {
		if f.Covers(g) || f.Covers(g.Latest()) {
			return f
		}
	}
	return nil
}

// Freeze denies the calls in a scope until Unfreeze.
func (d *Directory) Freeze(ctx context.Context, scope Scope, by string) (*Freeze, error) {
	f := &Freeze{Scope: scope, Since: time.Now().UTC(), By: by}
	return f, d.enforce(ctx, func(tx store.Tx) error { return putFreeze(tx, f) })
}

// Unfreeze lifts the freeze with that scope or, for the zero scope, all but a restored store's.
func (d *Directory) Unfreeze(ctx context.Context, scope Scope) (lifted []*Freeze, _ error) {
	if d.wake != nil {
		d.awaitSync(catchUpTimeout)
	} else if err := d.Verify(ctx); err != nil {
		return nil, err
	}
	d.mu.Lock()
	orphaned := d.orphaned
	d.mu.Unlock()
	if orphaned != nil && scope.Restored {
		return nil, Refuse("the gateway is frozen because %s; restart it first", orphaned.Reason)
	}
	for _, f := range d.Freezes() {
		if f.key() == scope.key() || scope.IsZero() && !f.Restored {
			lifted = append(lifted, f)
		}
	}
	if len(lifted) == 0 {
		return nil, nil
	}
	return lifted, d.enforce(ctx, func(tx store.Tx) error { return lift(tx, lifted) })
}

// lift leaves a freeze that was set again meanwhile, perhaps on another replica.
func lift(tx store.Tx, freezes []*Freeze) error {
	for _, f := range freezes {
		stored, err := freezeCodec.Decode(tx.Get(f.key()))
		if stored != nil && stored.Since.Equal(f.Since) {
			err = tx.Delete(f.key())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
