package store

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

type fakeClock struct{ nanos atomic.Int64 }

func (c *fakeClock) now() time.Time          { return time.Unix(1_800_000_000, c.nanos.Load()) }
func (c *fakeClock) advance(d time.Duration) { c.nanos.Add(int64(d)) }

// recordContract is what every kind of store must do. Each call of open gives a
// connection to the same store.
func recordContract(t *testing.T, open func() *Store) {
	s, ctx := open(), t.Context()
	put := func(space, key string, value []byte) {
		check(t, s.Update(ctx, space, func(tx Tx) error { return tx.Put(key, value) }))
	}
	t.Run("absent is not empty", func(t *testing.T) {
		put("a", "empty", nil)
		equal(t, must(s.Get(ctx, "a", "empty")), []byte{})
		equal(t, must(s.Get(ctx, "a", "empt")), []byte(nil))
		equal(t, must(s.Get(ctx, "other", "empty")), []byte(nil))
	})
	t.Run("prefixes are literal", func(t *testing.T) {
		for _, key := range []string{"x%", "x%é", "X%", "xy", "x"} {
			put("b", key, []byte{0, 255})
		}
		equal(t, must(s.List(ctx, "b", "x%")), map[string][]byte{"x%": {0, 255}, "x%é": {0, 255}})
		equal(t, len(must(s.List(ctx, "b", ""))), 5)
	})
	t.Run("a failed update leaves nothing", func(t *testing.T) {
		refusal := errors.New("no")
		equal(t, s.Update(ctx, "c", func(tx Tx) error {
			check(t, tx.Put("k", []byte("v")))
			equal(t, must(tx.Get("k")), []byte("v"))
			return refusal
		}), refusal)
		equal(t, len(must(s.List(ctx, "c", ""))), 0)
		equal(t, must(s.Version(ctx, "c")), int64(0))
	})
	t.Run("a list shows the update's own writes", func(t *testing.T) {
		put("f", "old", nil)
		check(t, s.Update(ctx, "f", func(tx Tx) error {
			check(t, errors.Join(tx.Delete("old"), tx.Put("one", nil), tx.Put("two", nil)))
			equal(t, must(tx.List("o")), map[string][]byte{"one": {}})
			return nil
		}))
	})
	t.Run("a range has the first keys, whatever the update has written", func(t *testing.T) {
		for _, key := range []string{"5", "1", "4", "2", "3"} {
			put("g", key, nil)
		}
		change := func(tx Tx) error {
			check(t, errors.Join(tx.Delete("2"), tx.Delete("3"), tx.Put("45", nil)))
			equal(t, must(tx.Range("2", "9", 2)), map[string][]byte{"4": {}, "45": {}})
			equal(t, must(tx.Range("", "4", 9)), map[string][]byte{"1": {}})
			return nil
		}
		check(t, change(s.Draft(ctx, "g")))
		equal(t, len(must(s.List(ctx, "g", ""))), 5)
		check(t, s.Update(ctx, "g", change))
		equal(t, len(must(s.List(ctx, "g", ""))), 4)
	})
	t.Run("a writer that waits can give up", func(t *testing.T) {
		waiting, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		check(t, s.Update(ctx, "h", func(Tx) error {
			err := s.Update(waiting, "h", func(Tx) error { return nil })
			equal(t, errors.Is(err, context.DeadlineExceeded), true)
			return nil
		}))
	})
	t.Run("looping writers starve no other process", func(t *testing.T) {
		increment := func(tx Tx) error {
			for range 8 { // as long as a real change
				if _, err := tx.Get("k"); err != nil {
					return err
				}
			}
			return tx.Put("k", nil)
		}
		looping, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop()
		for range 64 {
			wg.Go(func() {
				for looping.Err() == nil {
					if err := s.Update(ctx, "i", increment); err != nil {
						t.Error(err)
					}
				}
			})
		}
		other := open()
		for range 5 {
			check(t, other.Update(ctx, "i", increment))
		}
	})
	t.Run("the version follows writes to its space", func(t *testing.T) {
		put("d", "k", nil)
		before := must(s.Version(ctx, "d"))
		put("other", "k", nil)
		equal(t, must(s.Version(ctx, "d")), before)
		check(t, open().Update(ctx, "d", func(tx Tx) error { return tx.Delete("k") }))
		equal(t, must(s.Version(ctx, "d")) != before, true)
		equal(t, must(s.Get(ctx, "d", "k")), []byte(nil))
	})
	t.Run("updates are serial", func(t *testing.T) {
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				if err := open().Update(ctx, "e", func(tx Tx) error { return tx.Put("k", append(must(tx.Get("k")), 1)) }); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		equal(t, len(must(s.Get(ctx, "e", "k"))), 20)
	})
	t.Run("a secret is made once", func(t *testing.T) {
		secret := must(s.Secret(ctx, "one"))
		equal(t, len(secret), 32)
		equal(t, must(open().Secret(ctx, "one")), secret)
		equal(t, bytes.Equal(must(s.Secret(ctx, "two")), secret), false)
	})
}

func reserve(t testing.TB, c *Counters, charges ...Charge) *Exceeded {
	t.Helper()
	_, exceeded, err := c.Reserve(t.Context(), charges)
	check(t, err)
	return exceeded
}

func used(t testing.TB, c *Counters, charge Charge) int64 {
	return must(c.Usage(t.Context(), []Charge{charge}))[0]
}

func perMinute(key string, limit, amount int64) Charge {
	return Charge{Key: key, Window: time.Minute, Max: limit, Amount: amount}
}

// counterContract is what every kind of counters must do. open gives empty
// ones, which count exactly up to largest.
func counterContract(t *testing.T, largest int64, open func(now func() time.Time) *Counters) {
	var clock fakeClock
	t.Run("all or none, naming the longest wait", func(t *testing.T) {
		c, hourly := open(clock.now), Charge{Key: "a", Window: time.Hour, Max: 1, Amount: 1}
		reserve(t, c, perMinute("a", 1, 1), hourly)
		equal(t, reserve(t, c, perMinute("free", 1, 1), perMinute("a", 1, 1), hourly).Index, 2)
		equal(t, reserve(t, c, hourly, perMinute("free", 1, 2)), &Exceeded{Index: 1})
		equal(t, reserve(t, c, perMinute("free", 1, 1), perMinute("free", 1, 1)), &Exceeded{Index: 1})
		equal(t, used(t, c, perMinute("free", 1, 1)), int64(0))
	})
	t.Run("exact under concurrency", func(t *testing.T) {
		c := open(clock.now)
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() {
				if _, exceeded, err := c.Reserve(t.Context(), []Charge{perMinute("a", 333, 1)}); exceeded == nil && err == nil {
					admitted.Add(1)
				}
			})
		}
		wg.Wait()
		equal(t, admitted.Load(), int64(333))
	})
	t.Run("a refund counts once and only for its own charge", func(t *testing.T) {
		c, one := open(clock.now), perMinute("a", 9, 1)
		late, _, _ := c.Reserve(t.Context(), []Charge{one})
		clock.advance(2 * time.Minute)
		twice, _, _ := c.Reserve(t.Context(), []Charge{one})
		reserve(t, c, one)
		for _, r := range []Reservation{late, twice, twice, {}} {
			check(t, c.Refund(t.Context(), r))
		}
		equal(t, used(t, c, one), int64(1))
	})
	t.Run("extremes do not wrap", func(t *testing.T) {
		c, huge := open(clock.now), Charge{Key: "a", Window: math.MaxInt64, Max: largest, Amount: largest}
		equal(t, reserve(t, c, huge, huge) != nil, true)
		equal(t, reserve(t, c, huge) == nil, true)
		equal(t, reserve(t, c, huge).RetryAfter > 1000*time.Hour, true)
		_, _, err := c.Reserve(t.Context(), []Charge{perMinute("a", 1, -1)})
		equal(t, err != nil, true)
	})
	t.Run("the last unit counts", func(t *testing.T) {
		c, one := open(clock.now), perMinute("a", largest, 1)
		most, _, _ := c.Reserve(t.Context(), []Charge{perMinute("a", largest, largest-1)})
		equal(t, used(t, c, one), largest-1)
		equal(t, reserve(t, c, one) == nil, true)
		equal(t, reserve(t, c, one) == nil, false)
		check(t, c.Refund(t.Context(), most))
		equal(t, used(t, c, one), int64(1))
	})
	t.Run("a clock set back neither returns quota nor freezes it", func(t *testing.T) {
		c, one := open(clock.now), perMinute("a", 1, 1)
		reserve(t, c, one)
		clock.advance(-time.Hour)
		equal(t, used(t, c, one), int64(1))
		clock.advance(59 * time.Second)
		equal(t, used(t, c, one), int64(1))
		clock.advance(2 * time.Second)
		equal(t, used(t, c, one), int64(0))
	})
	t.Run("windows slide like a list of every charge", func(t *testing.T) {
		if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" { // -rapid.seed=N tries other cases
			check(t, seed.Set("1"))
		}
		rapid.Check(t, func(t *rapid.T) {
			c := open(clock.now)
			defer c.Close()
			matchesModel(t, c, &clock)
		})
	})
}

func matchesModel(t *rapid.T, c *Counters, clock *fakeClock) {
	window := time.Duration(rapid.Int64Range(1e9, 1e14).Draw(t, "window"))
	limit := rapid.Int64Range(1, 50).Draw(t, "max")
	taken := map[time.Time]int64{}
	within := func(end time.Time, stretch time.Duration) (sum int64) {
		for at, amount := range taken {
			if end.Sub(at) <= stretch {
				sum += amount
			}
		}
		return sum
	}
	for range 60 {
		clock.advance(window * time.Duration(rapid.IntRange(0, 300).Draw(t, "thousandths")) / 1000)
		now, amount := clock.now(), rapid.Int64Range(1, limit).Draw(t, "amount")
		r, exceeded, err := c.Reserve(t.Context(), []Charge{{Key: "k", Window: window, Max: limit, Amount: amount}})
		switch late := window + window/50; {
		case err != nil:
			t.Fatal(err)
		case exceeded != nil:
			retry := now.Add(exceeded.RetryAfter)
			if within(now, late)+amount <= limit || within(retry.Add(-1), late)+amount <= limit {
				t.Fatal("quota came back more than 2% late")
			}
			if within(retry, window)+amount > limit {
				t.Fatal("told to retry too early")
			}
		case within(now, window)+amount > limit:
			t.Fatal("admitted more than max")
		case rapid.Bool().Draw(t, "keep"):
			taken[now] += amount
		default:
			if err := c.Refund(t.Context(), r); err != nil {
				t.Fatal(err)
			}
		}
	}
}
