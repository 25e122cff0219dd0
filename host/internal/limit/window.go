package limit

import (
	"math"
	"slices"
	"time"
)

// slicesPerWindow makes quota return at most 1/64 of a window late.
const slicesPerWindow = 64

// A bucket is what was charged during one slice of a window.
type bucket struct {
	expires int64 // on the counters' clock
	amount  int64
}

// A counter is a sliding window, oldest bucket first.
type counter struct {
	buckets []bucket
	used    int64
	minter  string // of its charges, if they have one
}

// expiry is when a charge made now comes back: a window after its slice ends.
func expiry(now int64, window time.Duration) int64 {
	slice := max(int64(window)/slicesPerWindow, 1)
	return addCapped(addCapped(now-now%slice, slice), int64(window))
}

// addCapped adds two numbers that are not negative.
func addCapped(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }

func (c *counter) expire(now int64) {
	gone := 0
	for ; gone < len(c.buckets) && c.buckets[gone].expires <= now; gone++ {
		c.used -= c.buckets[gone].amount
	}
	c.buckets = slices.Delete(c.buckets, 0, gone)
}

// add charges a bucket, or refunds it if the amount is negative. A refund for a
// bucket that has expired does nothing.
func (c *counter) add(b bucket) {
	for i := len(c.buckets) - 1; i >= 0 && c.buckets[i].expires >= b.expires; i-- {
		if c.buckets[i].expires == b.expires {
			c.buckets[i].amount += b.amount
			c.used += b.amount
			return
		}
	}
	if b.amount > 0 {
		c.buckets = append(c.buckets, b)
		c.used += b.amount
	}
}

// wait is how long until at most level is in use.
func (c *counter) wait(now, level int64) time.Duration {
	used, until := c.used, now
	for i := 0; used > level; i++ {
		used, until = used-c.buckets[i].amount, c.buckets[i].expires
	}
	return time.Duration(until - now)
}

// clock is the wall clock in Unix nanoseconds, except that it never goes back.
// While the wall clock is behind it, it runs on by the time that passes, so that
// setting the date back neither returns quota nor freezes it.
type clock struct {
	source func() time.Time
	last   time.Time // zero until the first reading
	now    int64
}

func (c *clock) read() int64 {
	reading := c.source()
	if !c.last.IsZero() {
		c.now = addCapped(c.now, int64(max(reading.Sub(c.last), 0)))
	}
	c.last = reading
	// An absurd date must leave room to count in.
	wall := min(int64(reading.Sub(time.Unix(0, 0))), math.MaxInt64/2)
	c.now = max(c.now, wall)
	return c.now
}
