package store

import (
	"cmp"
	"context"
	_ "embed" // the script
	"encoding/hex"
	"strconv"
	"time"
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

// redisCounters do each operation in one run of counters.lua.
type redisCounters struct {
	*redis
	room, share int64            // for minted counters: in all, and of one minter
	now         func() time.Time // nil for the server's clock
}

func (c *redisCounters) do(ctx context.Context, operation, minter string, entries []entry, args []string) ([]int64, error) {
	keys := []string{c.prefix + "clock", c.prefix + "minted", c.prefix + "minted:" + minter, c.newReceipt()}
	for _, e := range entries {
		keys = append(keys, c.prefix+"counter:"+hex.EncodeToString(e.id[:]))
	}
	now := ""
	if c.now != nil {
		now = decimal(c.now().UnixMicro())
	}
	result, err := c.run(ctx, countersScript, keys, append([]string{operation, now, decimal(c.room), decimal(c.share)}, args...))
	if err != nil {
		return nil, err
	}
	return result.AsIntSlice()
}

func (c *redisCounters) reserve(ctx context.Context, charges []Charge, entries []entry) (Reservation, *Exceeded, error) {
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
	reply, err := c.do(ctx, "reserve", minter, entries, args)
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

func (c *redisCounters) refund(ctx context.Context, taken []entry) error {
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

func (c *redisCounters) usage(ctx context.Context, charges []Charge) ([]int64, error) {
	entries := make([]entry, len(charges))
	for i, charge := range charges {
		entries[i].id = charge.id()
	}
	return c.do(ctx, "usage", "", entries, nil)
}
