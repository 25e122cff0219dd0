// Package limit counts charges against sliding windows. Counters change with every
// call, so they live in memory behind a journal. Replicas keep them in Redis.
package limit

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

const (
	maxCounters  = 200_000
	maxPerMinter = 10_000
)

// ErrTooManyCounters refuses a charge that would need one counter too many.
var ErrTooManyCounters = errors.New("too many limit counters are in use; try again when older ones have expired")

// Counters are sliding-window limits, safe for concurrent use.
type Counters interface {
	// Reserve takes all the charges or none. What it took is in the journal, or in
	// Redis, when it returns. Charges that name the same counter add up.
	Reserve(ctx context.Context, charges []Charge) (Reservation, *Exceeded, error)
	// Check answers as Reserve would, but takes and writes nothing.
	Check(ctx context.Context, charges []Charge) (*Exceeded, error)
	// Refund gives a reservation back, once however often it is called.
	Refund(ctx context.Context, r Reservation) error
	// Usage is how much of each charge's counter is in use.
	Usage(ctx context.Context, charges []Charge) ([]int64, error)
	// Err is the standing failure to write the journal, if there is one.
	Err() error
	// Close syncs the journal, if there is one.
	Close() error
}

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
