package auth

import (
	"context"
	"errors"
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

const (
	pollEvery = 250 * time.Millisecond
	// Propagation is how long a running gateway takes to see a change.
	Propagation = pollEvery + 100*time.Millisecond
	// maxStale is how long grants are trusted without sight of revocations.
	maxStale = 5 * time.Second
)

var (
	errUnavailable = errors.New("grants cannot be checked, because the store cannot be read")
	errClosed      = errors.New("the gateway is stopping")
)

// Directory is a gateway's view of the grants. It follows the store.
type Directory struct {
	store   *store.Store
	log     *slog.Logger
	current atomic.Pointer[view]
	stop    context.CancelFunc
	polling sync.WaitGroup

	mu       sync.Mutex // held to replace current
	declared map[string]*config.Grant
}

// view is the grants at one version of the store.
type view struct {
	version int64
	checked time.Time
	byHash  map[string]*Grant // nil while there is nothing to trust
	byID    map[string]*Grant
}

// Open records the declared grants in the store, generates their missing token
// files, and follows the store until Close.
func Open(ctx context.Context, s *store.Store, declared map[string]*config.Grant, log *slog.Logger) (*Directory, error) {
	d := &Directory{store: s, log: log}
	d.current.Store(&view{})
	if err := d.Declare(ctx, declared); err != nil {
		return nil, err
	}
	ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.polling.Go(func() { d.poll(ctx) })
	return d, nil
}

// Declare replaces the declared grants and reads their token files again. If it
// refuses them, the grants stay as they were.
func (d *Directory) Declare(ctx context.Context, declared map[string]*config.Grant) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.record(ctx, declared); err != nil {
		return err
	}
	before := d.declared
	d.declared = declared
	outdated := *d.current.Load()
	outdated.version = -1 // the store does not see a change of upstream, policy or labels
	d.current.Store(&outdated)
	err := d.refresh(ctx)
	if err != nil {
		d.declared = before // or the next poll would apply what the caller was told had failed
	}
	return err
}

// Agrees reports whether the grant is as that configuration declares it, if it is a declared one.
func (g *Grant) Agrees(cfg *config.Config) bool {
	if !g.Declared {
		return true
	}
	d := cfg.Grants[g.Name]
	return d != nil && d.Upstream == g.Upstream && d.Policy == g.Policy && maps.Equal(d.Labels, g.Labels)
}

// Err is set while no token can be checked.
func (d *Directory) Err() error {
	if !d.current.Load().trusted() {
		return errUnavailable
	}
	return nil
}

// Close stops following the store and ends every grant's context.
func (d *Directory) Close() {
	d.stop()
	d.polling.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.withdraw(errClosed)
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
// expired. Neither a rotation nor a store that cannot be read ends it.
func (d *Directory) Ended(id string) bool {
	v := d.current.Load()
	return v.trusted() && (v.byID[id] == nil || v.byID[id].refusal() != nil)
}

func sortByName(grants []*Grant) []*Grant {
	slices.SortFunc(grants, func(a, b *Grant) int { return strings.Compare(a.Name, b.Name) })
	return grants
}

func (v *view) trusted() bool { return v.byHash != nil && time.Since(v.checked) < maxStale }

func (d *Directory) poll(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.follow(ctx)
		}
	}
}

func (d *Directory) follow(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxStale)
	defer cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.current.Load()
	switch err := d.refresh(ctx); {
	case err == nil && before.byHash == nil:
		d.log.Info("the grants can be read again")
	case err != nil && before.byHash != nil && !before.trusted():
		d.log.Error("cannot read the grants; refusing every request until that works again", "error", err)
		d.withdraw(errUnavailable)
	}
}

func (d *Directory) withdraw(cause error) {
	for _, g := range d.current.Swap(&view{}).byHash {
		g.end(cause)
	}
}

func (d *Directory) refresh(ctx context.Context) error {
	// The version is read first, so a write in between is seen again, not missed.
	version, err := d.store.Version(ctx, Space)
	if err != nil {
		return err
	}
	old := d.current.Load()
	if old.byHash != nil && old.version == version {
		d.current.Store(&view{version, time.Now(), old.byHash, old.byID})
		return nil
	}
	records, err := decodeAll(d.store.List(ctx, Space, ""))
	if err != nil {
		return err
	}
	if len(records) == 0 && len(d.declared) > 0 {
		d.log.Error("the store has lost its grants, so every token is refused; restart the gateway to record the declared ones again")
	}
	next := d.index(records, old.byHash)
	byID := make(map[string]*Grant, len(next))
	for _, g := range next {
		byID[g.ID] = g
	}
	d.current.Store(&view{version, time.Now(), next, byID})
	endReplaced(old.byHash, next)
	return nil
}

// index keeps the old grants that have not changed, and so their contexts.
func (d *Directory) index(records map[string]*record, old map[string]*Grant) map[string]*Grant {
	next := make(map[string]*Grant, len(records))
	for name, r := range records {
		if g := r.grant(name, d.declared); g != nil && (next[g.hash] == nil || g.outranks(next[g.hash])) {
			next[g.hash] = g
		}
	}
	for hash, g := range next {
		if kept := old[hash]; kept != nil && kept.same(g) {
			next[hash] = kept
		} else {
			g.start()
		}
	}
	return next
}

// outranks settles which of two records with one token counts: a revoked one,
// else the declared one, since the other can only have expired.
func (g *Grant) outranks(other *Grant) bool { return g.Revoked || g.Declared && !other.Revoked }

func endReplaced(old, next map[string]*Grant) {
	for hash, g := range old {
		switch successor := next[hash]; {
		case successor == g:
		case successor != nil && successor.Revoked:
			g.end(errRevoked)
		default:
			g.end(errChanged)
		}
	}
}
