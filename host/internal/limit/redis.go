package limit

import (
	"cmp"
	"context"
	_ "embed" // the script
	"encoding/hex"
	"strconv"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// Lua counts in float64, which is exact up to 2^53.
const (
	maxSharedAmount = 1 << 53
	maxSharedWindow = 100 * 365 * 24 * time.Hour
)

// The first number in the reply to a reservation, unless it was taken.
const (
	replyExceeded = 1
	replyNoRoom   = 2
)

//go:embed counters.lua
var countersScript string

// shared counters do each operation in one run of counters.lua.
type shared struct {
	*store.Redis
	room, share int64            // for minted counters: in all, and of one minter
	now         func() time.Time // nil for the server's clock
	refunding   sync.Mutex
}

func (c *shared) do(ctx context.Context, operation, minter string, entries []entry, args []string) ([]int64, error) {
	keys := []string{c.Prefix + "clock", c.Prefix + "minted", c.Prefix + "minted:" + minter, c.NewReceipt()}
	for _, e := range entries {
		keys = append(keys, c.Prefix+"counter:"+hex.EncodeToString(e.id[:]))
	}
	now := ""
	if c.now != nil {
		now = decimal(c.now().UnixMicro())
	}
	result, err := c.Run(ctx, countersScript, keys, append([]string{operation, now, decimal(c.room), decimal(c.share)}, args...))
	if err != nil {
		return nil, err
	}
	return result.AsIntSlice()
}

func (c *shared) Reserve(ctx context.Context, charges []Charge) (Reservation, *Exceeded, error) {
	return c.ask(ctx, "reserve", charges)
}

func (c *shared) Check(ctx context.Context, charges []Charge) (*Exceeded, error) {
	_, exceeded, err := c.ask(ctx, "check", charges)
	return exceeded, err
}

func (c *shared) ask(ctx context.Context, operation string, charges []Charge) (Reservation, *Exceeded, error) {
	entries, err := entriesFor(charges)
	if len(entries) == 0 {
		return Reservation{}, nil, err
	}
	var args []string
	var minter string
	asked := map[counterID]int64{}
	for i, charge := range charges {
		left := min(charge.Max, maxSharedAmount) - asked[entries[i].id]
		if charge.Amount > left {
			return Reservation{}, &Exceeded{Index: i}, nil
		}
		asked[entries[i].id] += charge.Amount
		window := min(charge.Window, maxSharedWindow) + time.Microsecond - 1 // rounds up
		args = append(args, decimal(window.Microseconds()), decimal(left-charge.Amount), decimal(charge.Amount), strconv.FormatBool(charge.Minter != ""))
		minter = cmp.Or(minter, charge.Minter)
	}
	reply, err := c.do(ctx, operation, minter, entries, args)
	switch {
	case err != nil:
		return Reservation{}, nil, err
	case reply[0] == replyExceeded:
		return Reservation{}, &Exceeded{int(reply[1]), time.Duration(reply[2]) * time.Microsecond}, nil
	case reply[0] == replyNoRoom:
		return Reservation{}, nil, ErrTooManyCounters
	}
	for i := range entries {
		entries[i].expires = reply[1+i]
	}
	return Reservation{&entries}, nil, nil
}

// Refund empties the reservation first: a refund that seems to fail may have
// happened, and must not be tried again.
func (c *shared) Refund(ctx context.Context, r Reservation) error {
	var taken []entry
	if r.taken != nil {
		c.refunding.Lock()
		taken, *r.taken = *r.taken, nil
		c.refunding.Unlock()
	}
	if len(taken) == 0 {
		return nil
	}
	var args []string
	for _, e := range taken {
		args = append(args, decimal(e.expires), decimal(e.amount))
	}
	_, err := c.do(ctx, "refund", "", taken, args)
	return err
}

func (c *shared) Usage(ctx context.Context, charges []Charge) ([]int64, error) {
	entries := make([]entry, len(charges))
	for i, charge := range charges {
		entries[i].id = charge.id()
	}
	return c.do(ctx, "usage", "", entries, nil)
}

// Err and Close have nothing to do: the connection is the records'.
func (*shared) Err() error   { return nil }
func (*shared) Close() error { return nil }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
