// Package store keeps what must outlive the process. Records, which change
// rarely, are opaque values under keys in named spaces: in SQLite, or for replicas in Redis.
package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unicode/utf8"
)

const (
	secretSpace = "secrets"
	secretSize  = 32
)

// Store holds the records. Several processes may have one folder's store open.
type Store struct {
	backend backend
	shared  *Redis      // nil for the embedded store
	path    string      // of the embedded store's file
	opened  fs.FileInfo // what was at path when the store was opened
	writers sync.Map    // a queue for each space

}

type backend interface {
	view(ctx context.Context, space string) reader
	update(ctx context.Context, space string, change func(Tx) error) error
	version(ctx context.Context, space string) (int64, error)
	scrub(ctx context.Context) error
	close() error
}

// reader reads one space of a backend.
type reader interface {
	// Get is the value under a key, or nil if there is none.
	Get(key string) ([]byte, error)
	// Range is the first limit records, in the order of their keys' bytes, whose keys
	// are at least from and less than before.
	Range(from, before string, limit int) (map[string][]byte, error)
}

// noLimit is what both SQLite and Redis take for no limit.
const noLimit = -1

// Records is one space of a backend.
type Records interface {
	reader
	Put(key string, value []byte) error
	// Delete removes a key, if it is there.
	Delete(key string) error
}

// Shared reports whether other gateways may be using the store too.
func (s *Store) Shared() bool { return s.shared != nil }

// Redis is the connection of a shared store, or nil.
func (s *Store) Redis() *Redis { return s.shared }

// Err is why a shared store cannot be reached, while that is so.
func (s *Store) Err() error {
	if s.shared == nil {
		return nil
	}
	return s.shared.err()
}

// Lost is an error once the embedded store's file has been removed or replaced.
// Reads and writes may still succeed, but no later start would see them.
func (s *Store) Lost() error {
	if s.opened == nil {
		return nil
	}
	found, err := os.Stat(s.path)
	if err != nil {
		return fmt.Errorf("the store's file is gone: %w", err)
	}
	if !os.SameFile(found, s.opened) {
		return fmt.Errorf("the store's file %s was replaced while it was open", s.path)
	}
	return nil
}

// Close closes the store.
func (s *Store) Close() error { return s.backend.close() }

// Get is the value under a key, or nil if there is none.
func (s *Store) Get(ctx context.Context, space, key string) ([]byte, error) {
	return s.backend.view(ctx, space).Get(key)
}

// List is every record in a space whose key starts with prefix.
func (s *Store) List(ctx context.Context, space, prefix string) (map[string][]byte, error) {
	return s.Draft(ctx, space).List(prefix)
}

// Draft reads a space as it is at each read, and keeps its writes to itself. It
// takes no lock, so it is how to learn what a change would do without waiting.
func (s *Store) Draft(ctx context.Context, space string) Tx {
	return Tx{&buffered{s.backend.view(ctx, space), memory{}}}
}

// Update applies all of change's writes, or none if it fails. Updates to a space
// happen one after another, in the order of their arrival. change must be safe to
// run again, and must reach the store only through tx.
func (s *Store) Update(ctx context.Context, space string, change func(tx Tx) error) error {
	return s.inTurn(ctx, space, func() error { return s.backend.update(ctx, space, change) })
}

// inTurn queues by space, so that a crowd of writers to one space delays a write
// to another by a single transaction.
func (s *Store) inTurn(ctx context.Context, space string, write func() error) error {
	q, found := s.writers.Load(space)
	if !found {
		q, _ = s.writers.LoadOrStore(space, make(queue, 1))
	}
	return q.(queue).do(ctx, write)
}

// Scrub empties the embedded store's write-ahead log, where deleted values would otherwise linger.
func (s *Store) Scrub(ctx context.Context) error {
	return s.inTurn(ctx, "", func() error { return s.backend.scrub(ctx) }) // like the writers of one more space
}

// Version changes with every write to a space, and is cheap to poll.
func (s *Store) Version(ctx context.Context, space string) (int64, error) {
	return s.backend.version(ctx, space)
}

// Secret is 32 random bytes, made the first time that anyone asks for name.
func (s *Store) Secret(ctx context.Context, name string) ([]byte, error) {
	var secret []byte
	err := s.Update(ctx, secretSpace, func(tx Tx) (err error) {
		if secret, err = tx.Get(name); secret != nil || err != nil {
			return err
		}
		secret = make([]byte, secretSize)
		rand.Read(secret)
		return tx.Put(name, secret)
	})
	if err != nil {
		return nil, err
	}
	return secret, nil
}

// Tx is one space during an Update. It sees its own writes.
type Tx struct{ Records }

// List is every record whose key starts with prefix.
func (tx Tx) List(prefix string) (map[string][]byte, error) {
	return tx.Range(prefix, After(prefix), noLimit)
}

// After sorts after every key that starts with prefix: keys are UTF-8, in which no byte is 0xff.
func After(prefix string) string { return prefix + "\xff" }

// Put sets the value under a key.
func (tx Tx) Put(key string, value []byte) error {
	if !utf8.ValidString(key) {
		return fmt.Errorf("store: the key %q is not UTF-8", key)
	}
	return tx.Records.Put(key, value)
}

func failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store: %w", err)
}
