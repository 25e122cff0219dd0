package budget

import (
	"context"
	"sync"
)

// Claim is the room of one request and of all that comes back for it. It lasts
// until its last user has released it.
type Claim struct {
	// Body counts the request as it is read, and says whose the claim is.
	Body Meter

	mu      sync.Mutex
	keepers int // users besides the first; negative once all have gone
	holds   []*Hold
}

// Run admits the request as that of a running call. Call it once.
func (c *Claim) Run() error {
	if c.Body.hold == nil {
		return nil
	}
	return c.Body.hold.run()
}

// Add takes over a hold. It fails if that was another owner's and this one has no
// room. A nil Claim is for the gateway's own requests, and keeps nothing.
func (c *Claim) Add(h *Hold) error {
	if h == nil || c == nil {
		h.Release()
		return nil
	}
	err := h.MoveTo(c.Body.Owner)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || c.keepers < 0 {
		h.Release()
	} else {
		c.holds = append(c.holds, h)
	}
	return err
}

// Cover makes the claim hold about as much as its final reply, which may have come
// from a cache or a plugin and so have been counted nowhere.
func (c *Claim) Cover(ctx context.Context, size int64) error {
	if size <= Small {
		return nil
	}
	c.mu.Lock()
	for _, h := range c.holds {
		size -= h.size
	}
	c.mu.Unlock()
	rest := Meter{Budget: c.Body.Budget, Owner: c.Body.Owner, Wait: ctx}
	defer rest.Release()
	if err := rest.Resize(size); err != nil {
		return err
	}
	return c.Add(rest.Take())
}

// Keep adds a user, who must call Release.
func (c *Claim) Keep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepers++
}

// Release ends one use, and with the last gives the room back.
func (c *Claim) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keepers--; c.keepers >= 0 {
		return
	}
	c.Body.Release()
	for _, h := range c.holds {
		h.Release()
	}
	c.holds = nil
}
