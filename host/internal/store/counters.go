package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	maxCounters  = 200_000
	maxPerMinter = 10_000
	sweepEvery   = 10 * time.Second
)

// ErrTooManyCounters refuses a charge that would need one counter too many.
var ErrTooManyCounters = errors.New("too many limit counters are in use; try again when older ones have expired")

// Charge asks for Amount from the counter that Key and Window name.
type Charge struct {
	Key         string
	Window      time.Duration
	Max, Amount int64
	// Minter is set on a key that an agent can make more of, such as a session's, and
	// is the same throughout a call. Such keys get half of the room for counters, and
	// each minter a share of that, so that they cannot crowd out the rest.
	Minter string
}

// Exceeded says which charge does not fit: of several, the one that must wait longest.
type Exceeded struct {
	Index      int
	RetryAfter time.Duration // 0 if waiting will not help
}

// Reservation is what one Reserve took. The zero value took nothing.
type Reservation struct {
	taken *[]entry // shared by copies, and emptied by Refund
}

// counterID is a hash, so that a counter's size does not depend on its key.
type counterID [16]byte

// An entry is one change to one counter.
type entry struct {
	id counterID
	bucket
}

// Counters are sliding-window limits, safe for concurrent use.
type Counters struct {
	shared *redisCounters // if set, it does the counting

	mu          sync.Mutex
	clock       clock
	live        map[counterID]*counter
	minted      map[string]int // live counters by minter; those restored at a start have none until charged
	room, share int
	nextSweep   int64
	journal     *journal     // nil for scratch counters
	stop        func() error // nil for scratch counters
}

// ScratchCounters are counters that are kept nowhere.
func ScratchCounters(now func() time.Time) *Counters {
	return &Counters{clock: clock{source: now}, live: map[counterID]*counter{}, minted: map[string]int{}, room: maxCounters, share: maxPerMinter}
}

// Reserve takes all the charges or none. What it took is in the journal when it
// returns. Charges that name the same counter add up.
func (c *Counters) Reserve(ctx context.Context, charges []Charge) (Reservation, *Exceeded, error) {
	if len(charges) == 0 {
		return Reservation{}, nil, nil
	}
	entries, err := entriesFor(charges)
	if err != nil {
		return Reservation{}, nil, err
	}
	if c.shared != nil {
		return c.shared.reserve(ctx, charges, entries)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.read()
	if now >= c.nextSweep {
		c.sweep(now)
	}
	if exceeded := c.exceeded(now, charges, entries); exceeded != nil {
		return Reservation{}, exceeded, nil
	}
	if !c.hasRoom(charges, entries) {
		return Reservation{}, nil, ErrTooManyCounters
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

func (c *Counters) noteMinters(charges []Charge, entries []entry) {
	for i, charge := range charges {
		if made := c.live[entries[i].id]; charge.Minter != "" && made != nil && made.minter == "" {
			made.minter = charge.Minter
			c.minted[charge.Minter]++
		}
	}
}

// Refund gives a reservation back, once however often it is called.
func (c *Counters) Refund(ctx context.Context, r Reservation) error {
	if c.shared != nil {
		return c.shared.refund(ctx, c.empty(r))
	}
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

// empty comes before a shared refund: one that seems to fail may have happened,
// and must not be tried again.
func (c *Counters) empty(r Reservation) (taken []entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.taken != nil {
		taken, *r.taken = *r.taken, nil
	}
	return taken
}

// Usage is how much of each charge's counter is in use.
func (c *Counters) Usage(ctx context.Context, charges []Charge) ([]int64, error) {
	if c.shared != nil {
		return c.shared.usage(ctx, charges)
	}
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

func (c Charge) id() counterID {
	name := binary.BigEndian.AppendUint64(make([]byte, 0, 256), uint64(c.Window))
	sum := sha256.Sum256(append(name, c.Key...))
	return counterID(sum[:])
}

func entriesFor(charges []Charge) ([]entry, error) {
	entries := make([]entry, len(charges))
	for i, charge := range charges {
		if charge.Window <= 0 || charge.Max < 0 || charge.Amount < 0 {
			return nil, fmt.Errorf("cannot charge %d against a limit of %d per %s", charge.Amount, charge.Max, charge.Window)
		}
		entries[i] = entry{charge.id(), bucket{amount: charge.Amount}}
	}
	return entries, nil
}

func (c *Counters) exceeded(now int64, charges []Charge, entries []entry) *Exceeded {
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

func (c *Counters) hasRoom(charges []Charge, entries []entry) bool {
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
func (c *Counters) charge(now int64, entries []entry) error {
	c.apply(now, entries)
	if c.journal == nil {
		return nil
	}
	c.journal.queue(now, entries)
	if c.journal.failed == nil {
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	if err := c.journal.flush(); err != nil {
		c.apply(c.clock.read(), reversed(entries))
		return errJournal(err)
	}
	return nil
}

func errJournal(err error) error { return fmt.Errorf("cannot write the limit counters: %w", err) }

func (c *Counters) apply(now int64, entries []entry) {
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
func (c *Counters) find(now int64, id counterID) *counter {
	counter := c.live[id]
	if counter != nil {
		counter.expire(now)
	}
	return counter
}

func (c *Counters) sweep(now int64) {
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
