package limit

import (
	"flag"
	"fmt"
	"math"
	"reflect"
	"strings"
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

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func reserve(t testing.TB, c Counters, charges ...Charge) *Exceeded {
	t.Helper()
	_, exceeded, err := c.Reserve(t.Context(), charges)
	check(t, err)
	return exceeded
}

func used(t testing.TB, c Counters, charge Charge) int64 {
	return must(c.Usage(t.Context(), []Charge{charge}))[0]
}

func perMinute(key string, limit, amount int64) Charge {
	return Charge{Key: key, Window: time.Minute, Max: limit, Amount: amount}
}

// counterContract is what every kind of counters must do. open gives empty
// ones, which count exactly up to largest.
func counterContract(t *testing.T, largest int64, open func(now func() time.Time) Counters) {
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

func matchesModel(t *rapid.T, c Counters, clock *fakeClock) {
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
		charges := []Charge{{Key: "k", Window: window, Max: limit, Amount: amount}}
		foretold := must(c.Check(t.Context(), charges))
		r, exceeded, err := c.Reserve(t.Context(), charges)
		switch late := window + window/50; {
		case err != nil:
			t.Fatal(err)
		case !reflect.DeepEqual(foretold, exceeded):
			t.Fatalf("Check said %v and Reserve %v", foretold, exceeded)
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
