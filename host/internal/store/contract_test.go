package store

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"sync"
	"testing"
	"time"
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
