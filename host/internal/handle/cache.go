package handle

import (
	"context"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// maxStaleness is how long a change by another process can go unseen, for the handles
// that only this gateway's calls can name. For the others it is none.
const maxStaleness = time.Second

// cache holds the live handles that calls have named, under their keys in the store.
// This registry's writes evict what they touch. Anyone else's show in the space's
// version, and empty it.
type cache struct {
	mu      sync.RWMutex
	names   map[string]string
	records map[string]*Handle

	version  int64     // the space's, unless another process has written
	verified time.Time // when that was last so
	resets   int
	writing  int // writes under way
	writes   int // writes that have ended
}

// find is a finder that answers from memory where it can.
func (t *Ticket) find(ctx context.Context, kind *policy.Kind, id string) (*Handle, error) {
	r, c, place := t.registry, &t.registry.cache, t.place(kind)
	c.mu.RLock()
	age := r.Now().Sub(c.verified)
	c.mu.RUnlock()
	if r.shares(place) || age.Abs() >= maxStaleness {
		if err := r.verifyCache(ctx); err != nil {
			return nil, err
		}
	}
	var key [256]byte
	c.mu.RLock()
	h, changes := c.records[c.names[string(place.appendNameKey(key[:0], id))]], c.resets+c.writes
	c.mu.RUnlock()
	if h != nil {
		return h, nil
	}
	h, err := lookUp(r.Store.Draft(ctx, space), place, id)
	if h != nil && h.State == Live && !h.expired(r.Now()) {
		c.add(h, id, changes)
	}
	return h, err
}

// add leaves out a handle that a write may have changed while it was read.
func (c *cache) add(h *Handle, id string, changes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names != nil && c.writing == 0 && changes == c.resets+c.writes {
		c.names[h.nameKey(id)], c.records[h.key()] = h.key(), h
	}
}

// verifyCache empties the cache if another process has written, or may have.
func (r *Registry) verifyCache(ctx context.Context) error {
	c := &r.cache
	c.mu.RLock()
	expected, now := c.version, r.Now()
	c.mu.RUnlock()
	version, err := r.Store.Version(ctx, space)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.verified = now; version != expected || c.names == nil {
		c.names, c.records, c.version = map[string]string{}, map[string]*Handle{}, version
		c.resets++
	}
	return nil
}

// refreshCache spares calls the check of the version.
func (r *Registry) refreshCache(ctx context.Context) {
	r.cache.mu.RLock()
	used := len(r.cache.records) > 0
	r.cache.mu.RUnlock()
	if used {
		_ = r.verifyCache(ctx) // after a failure, the next call checks and reports it
	}
}

// update is the only way in which a registry writes.
func (r *Registry) update(ctx context.Context, change func(store.Tx) error) error {
	c := &r.cache
	c.mu.Lock()
	c.writing++
	resets := c.resets
	c.mu.Unlock()
	var last *evicting
	err := r.Store.Update(ctx, space, func(tx store.Tx) error {
		last = &evicting{Records: tx.Records, cache: c}
		return change(store.Tx{Records: last})
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing--
	c.writes++
	// The embedded store counts its writes. Any other version, such as the random ones of Redis,
	// only empties the cache. So does leaving out a write that a reset may have seen.
	if err == nil && last.wrote && resets == c.resets {
		c.version++
	}
	return err
}

// evicting evicts before it writes, so that the cache is never behind the store.
type evicting struct {
	store.Records
	cache *cache
	wrote bool
}

func (e *evicting) Put(key string, value []byte) error {
	e.evict(key)
	return e.Records.Put(key, value)
}

func (e *evicting) Delete(key string) error {
	e.evict(key)
	return e.Records.Delete(key)
}

func (e *evicting) evict(key string) {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	delete(e.cache.names, key)
	delete(e.cache.records, key)
	e.wrote = true
}
