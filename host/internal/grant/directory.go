package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// maxStale is how long grants are trusted without sight of revocations.
const maxStale = 5 * time.Second

var errUnavailable = errors.New("grants cannot be checked, because the store cannot be read")

// Options are what a Directory stands on.
type Options struct {
	Store    *store.Store
	DataDir  string // keeps the note of which store this is; empty for a scratch store
	Declared map[string]*config.Grant
	Log      *slog.Logger
	// Used says that a gateway has run on DataDir, which tells an emptied store from
	// a new one where there is no note yet.
	Used bool
	// Changed, if set, is called after the grants or freezes in force have changed.
	Changed func()
	// Froze, if set, is called after a store that may lack revocations was frozen.
	Froze func(*Freeze)
}

// Directory is the grants and the freezes. A command only changes them; a gateway
// also calls Follow, and then judges tokens.
type Directory struct {
	options Options
	current atomic.Pointer[view]

	// turn is held while talking to the store. Nothing that stops an agent waits for it.
	turn      sync.Mutex
	wake      chan chan struct{} // nil until Follow; the channel sent is closed after the next sync
	stop      context.CancelFunc
	following sync.WaitGroup

	marking sync.Mutex
	marker  *store.Marker

	mu       sync.Mutex // guards these, and is held to replace current
	declared declarations
	stored   map[string][]byte // as last read
	version  int64
	unsaved  []change // in force, but not yet in the store
	saveErr  error
	orphaned *Freeze // set once the embedded store's file is gone; only a restart lifts it
}

// view is the grants and freezes at one moment.
type view struct {
	checked time.Time         // when the store was last read
	byHash  map[string]*Grant // nil while there is nothing to trust
	byID    map[string]*Grant
	freezes []*Freeze
}

// New is a Directory that has not read the store yet.
func New(options Options) (*Directory, error) {
	marker, err := store.ReadMarker(options.DataDir)
	if err != nil {
		return nil, err
	}
	d := &Directory{options: options, marker: marker, declared: declarations{grants: options.Declared}}
	d.current.Store(&view{})
	return d, nil
}

// Err is set while no token can be checked.
func (d *Directory) Err() error {
	if !d.current.Load().trusted() {
		return errUnavailable
	}
	return nil
}

// Authenticate finds a token's grant. An error that is not ErrBadToken means that
// the gateway cannot tell.
func (d *Directory) Authenticate(token string) (*Grant, error) {
	v := d.current.Load()
	if !v.trusted() {
		return nil, errUnavailable
	}
	// The lookup's timing can reveal at most a hash.
	g := v.byHash[hashToken(token)]
	if g == nil {
		return nil, ErrBadToken
	}
	if err := g.refusal(); err != nil {
		return nil, err
	}
	return g, nil
}

// Grants are those whose tokens work, by name.
func (d *Directory) Grants() []*Grant {
	var live []*Grant
	for _, g := range d.current.Load().byHash {
		if g.refusal() == nil {
			live = append(live, g)
		}
	}
	return sortByName(live)
}

// Ended reports whether the grant with that ID is known to be gone, revoked or
// expired. Neither a rotation nor a file or store that cannot be read ends it.
func (d *Directory) Ended(id string) bool {
	v := d.current.Load()
	return v.trusted() && (v.byID[id] == nil || !v.byID[id].active())
}

func sortByName(grants []*Grant) []*Grant {
	slices.SortFunc(grants, func(a, b *Grant) int { return strings.Compare(a.Name, b.Name) })
	return grants
}

func (v *view) trusted() bool { return v.byHash != nil && time.Since(v.checked) < maxStale }

// withUnsaved is the records with the changes that the store lacks. The caller holds mu.
func (d *Directory) withUnsaved(stored map[string][]byte) (map[string][]byte, error) {
	records := make(map[string][]byte, len(stored))
	maps.Copy(records, stored)
	return records, replay(store.InMemory(records), d.unsaved)
}

// publish puts the records and the unsaved changes in force. The caller holds mu.
func (d *Directory) publish(stored map[string][]byte, checked time.Time) error {
	records, err := d.withUnsaved(stored)
	if err != nil {
		return err
	}
	grants, err := decodeAll(records, nil)
	if err != nil {
		return err
	}
	old, next := d.current.Load(), &view{checked: checked}
	if next.freezes, err = freezesIn(store.InMemory(records)); err != nil {
		return err
	}
	if d.orphaned != nil {
		next.freezes = append(next.freezes, d.orphaned)
	}
	if !checked.IsZero() {
		next.index(grants, d.declared, old.byHash)
	}
	d.stored = stored
	d.current.Store(next)
	endReplaced(old.byHash, next.byHash)
	return nil
}

// index keeps the old grants that have not changed.
func (v *view) index(records map[string]*record, declared declarations, old map[string]*Grant) {
	v.byHash, v.byID = make(map[string]*Grant, len(records)), make(map[string]*Grant, len(records))
	spreadRevocations(records)
	for name, r := range records {
		if g := r.grant(name, declared); g != nil && (v.byHash[g.hash] == nil || g.outranks(v.byHash[g.hash])) {
			v.byHash[g.hash] = g
		}
	}
	for hash, g := range v.byHash {
		if kept := old[hash]; kept != nil && kept.same(g) {
			g = kept
		} else {
			g.succeed(kept)
		}
		v.byHash[hash], v.byID[g.ID] = g, g
	}
}

// outranks settles which of two records with one token counts: the declared one,
// since the other can only have ended.
func (g *Grant) outranks(other *Grant) bool { return g.Declared && !other.Declared }

func endReplaced(old, next map[string]*Grant) {
	for hash, g := range old {
		switch successor := next[hash]; {
		case successor == nil:
			g.life.stop(errChanged)
		case successor.life != g.life:
			g.life.stop(cmp.Or(successor.refusal(), errChanged))
		}
	}
}

// withdraw trusts no token any more, but keeps the freezes. The caller holds mu.
func (d *Directory) withdraw(cause error) {
	for _, g := range d.current.Swap(&view{freezes: d.current.Load().freezes}).byHash {
		g.life.stop(cause)
	}
}

func (d *Directory) announce() {
	if d.options.Changed != nil {
		d.options.Changed()
	}
}

var errSuperseded = fmt.Errorf("%w: its grant was rotated or removed", ErrBadToken)

// Fingerprint changes with the grant's token, and cannot be used in its place.
func (g *Grant) Fingerprint() string { return hashToken(g.hash) }

// Resume finds the grant behind a credential that was issued in exchange for the
// grant's token, as long as that token would work. Its errors are Authenticate's.
func (d *Directory) Resume(id, fingerprint string) (*Grant, error) {
	v := d.current.Load()
	if !v.trusted() {
		return nil, errUnavailable
	}
	g := v.byID[id]
	if g == nil || g.Fingerprint() != fingerprint {
		return nil, errSuperseded
	}
	if err := g.refusal(); err != nil {
		return nil, err
	}
	return g, nil
}
