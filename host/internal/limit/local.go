package limit

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const sweepEvery = 10 * time.Second

// local counters are in memory, behind a journal if they have one.
type local struct {
	mu          sync.Mutex
	clock       clock
	live        map[counterID]*counter
	minted      map[string]int // live counters by minter; those restored at a start have none until charged
	room, share int
	nextSweep   int64
	journal     *journal     // nil for scratch counters
	stop        func() error // nil for scratch counters
}

// Scratch is counters that are kept nowhere.
func Scratch(now func() time.Time) Counters { return newLocal(now) }

func newLocal(now func() time.Time) *local {
	return &local{clock: clock{source: now}, live: map[counterID]*counter{}, minted: map[string]int{}, room: maxCounters, share: maxPerMinter}
}

func (c *local) Reserve(_ context.Context, charges []Charge) (Reservation, *Exceeded, error) {
	entries, err := entriesFor(charges)
	if len(entries) == 0 {
		return Reservation{}, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.read()
	if exceeded, err := c.fit(now, charges, entries); exceeded != nil || err != nil {
		return Reservation{}, exceeded, err
	}
	for i := range entries {
		entries[i].expires = expiry(now, charges[i].Window)
	}
	if err := c.charge(now, entries); err != nil {
		return Reservation{}, nil, err
	}
	c.noteMinters(charges, entries)
	return Reservation{&entries}, nil, nil
}

func (c *local) Check(_ context.Context, charges []Charge) (*Exceeded, error) {
	entries, err := entriesFor(charges)
	if len(entries) == 0 {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fit(c.clock.read(), charges, entries)
}

// fit says why the charges cannot be taken now, if they cannot.
func (c *local) fit(now int64, charges []Charge, entries []entry) (*Exceeded, error) {
	if now >= c.nextSweep {
		c.sweep(now)
	}
	switch exceeded := c.exceeded(now, charges, entries); {
	case exceeded != nil:
		return exceeded, nil
	case !c.hasRoom(charges, entries):
		return nil, ErrTooManyCounters
	case c.journal != nil && c.journal.failed != nil:
		return nil, errJournal(c.journal.failed)
	}
	return nil, nil
}

func (c *local) noteMinters(charges []Charge, entries []entry) {
	for i, charge := range charges {
		if made := c.live[entries[i].id]; charge.Minter != "" && made != nil && made.minter == "" {
			made.minter = charge.Minter
			c.minted[charge.Minter]++
		}
	}
}

func (c *local) Refund(_ context.Context, r Reservation) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.taken == nil || len(*r.taken) == 0 {
		return nil
	}
	now, refunds := c.clock.read(), reversed(*r.taken)
	if c.journal != nil { // first, so that nobody takes quota which a restart would find still in use
		c.journal.queue(now, refunds)
		if err := c.journal.flush(); err != nil {
			return errJournal(err)
		}
	}
	c.apply(now, refunds)
	*r.taken = nil
	return nil
}

func reversed(entries []entry) (refunds []entry) {
	for _, e := range entries {
		e.amount = -e.amount
		refunds = append(refunds, e)
	}
	return refunds
}

func (c *local) Usage(_ context.Context, charges []Charge) ([]int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.read()
	used := make([]int64, len(charges))
	for i, charge := range charges {
		if counter := c.find(now, charge.id()); counter != nil {
			used[i] = counter.used
		}
	}
	return used, nil
}

func (c *local) exceeded(now int64, charges []Charge, entries []entry) *Exceeded {
	var worst *Exceeded
	asked := map[counterID]int64{}
	for i, e := range entries {
		if e.amount > charges[i].Max-asked[e.id] {
			return &Exceeded{Index: i}
		}
		asked[e.id] += e.amount
		counter := c.find(now, e.id)
		if counter == nil {
			continue
		}
		wait := counter.wait(now, charges[i].Max-asked[e.id])
		if wait > 0 && (worst == nil || wait > worst.RetryAfter) {
			worst = &Exceeded{i, wait}
		}
	}
	return worst
}

func (c *local) hasRoom(charges []Charge, entries []entry) bool {
	count := len(c.live)
	for i, e := range entries {
		if c.live[e.id] != nil {
			continue
		}
		if count++; count > c.room || charges[i].Minter != "" && (count > c.room/2 || c.minted[charges[i].Minter] >= c.share) {
			return false
		}
	}
	return true
}

// charge counts the entries, and takes them back if the journal refuses them. It
// lets go of mu in between, so that the calls that are ready to run share one write.
func (c *local) charge(now int64, entries []entry) error {
	c.apply(now, entries)
	if c.journal == nil {
		return nil
	}
	c.journal.queue(now, entries)
	c.mu.Unlock()
	runtime.Gosched()
	c.mu.Lock()
	if err := c.journal.flush(); err != nil {
		c.apply(c.clock.read(), reversed(entries))
		return errJournal(err)
	}
	return nil
}

func errJournal(err error) error { return fmt.Errorf("cannot write the limit counters: %w", err) }

func (c *local) apply(now int64, entries []entry) {
	for _, e := range entries {
		target := c.find(now, e.id)
		if target == nil {
			if e.amount <= 0 {
				continue
			}
			target = &counter{}
			c.live[e.id] = target
		}
		target.add(e.bucket)
	}
}

// find is a counter without what has expired, or nil.
func (c *local) find(now int64, id counterID) *counter {
	counter := c.live[id]
	if counter != nil {
		counter.expire(now)
	}
	return counter
}

func (c *local) sweep(now int64) {
	clear(c.minted)
	for id, counter := range c.live {
		if counter.expire(now); counter.used == 0 {
			delete(c.live, id)
		} else if counter.minter != "" {
			c.minted[counter.minter]++
		}
	}
	c.nextSweep = addCapped(now, int64(sweepEvery))
}
