// Package store keeps what must outlive the process. Records, which change
// rarely, are opaque values under keys in named spaces. Counters, which change
// with every call, live in memory behind a journal.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	secretSpace = "secrets"
	secretSize  = 32
)

// Store holds the records. Several processes may have one folder's store open.
type Store struct{ db *sql.DB }

// Close closes the store.
func (s *Store) Close() error { return s.db.Close() }

// Get is the value under a key, or nil if there is none.
func (s *Store) Get(ctx context.Context, space, key string) ([]byte, error) {
	return Tx{ctx, s.db, space}.Get(key)
}

// List is every record in a space whose key starts with prefix.
func (s *Store) List(ctx context.Context, space, prefix string) (map[string][]byte, error) {
	return Tx{ctx, s.db, space}.List(prefix)
}

// Update applies all of change's writes, or none if it fails. Updates to a space
// happen one after another. change must be safe to run again, and must reach the
// store only through tx.
func (s *Store) Update(ctx context.Context, space string, change func(tx Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return failure(err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(Tx{ctx, tx, space}); err != nil {
		return err
	}
	return failure(tx.Commit())
}

// Scrub empties the write-ahead log, where deleted values would otherwise linger.
func (s *Store) Scrub(ctx context.Context) error {
	var busy, pages, moved int
	err := s.db.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
	if err == nil && busy != 0 {
		err = errors.New("a reader is in the way")
	}
	return failure(err)
}

// Version changes with every write to a space, and is cheap to poll.
func (s *Store) Version(ctx context.Context, space string) (int64, error) {
	var version int64
	err := s.db.QueryRowContext(ctx, `SELECT version FROM versions WHERE space = ?`, space).Scan(&version)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return version, failure(err)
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
type Tx struct {
	ctx   context.Context
	db    querier
	space string
}

// querier is a database or a transaction.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// Get is the value under a key, or nil if there is none.
func (tx Tx) Get(key string) ([]byte, error) {
	found, err := tx.between(key, key+"\x00")
	return found[key], err
}

// List is every record whose key starts with prefix.
func (tx Tx) List(prefix string) (map[string][]byte, error) {
	// Keys are UTF-8, in which no byte is 0xff.
	return tx.between(prefix, prefix+"\xff")
}

// Put sets the value under a key.
func (tx Tx) Put(key string, value []byte) error {
	if !utf8.ValidString(key) {
		return fmt.Errorf("store: the key %q is not UTF-8", key)
	}
	return tx.write(`INSERT OR REPLACE INTO records (space, key, value) VALUES (?, ?, ?)`, tx.space, key, value)
}

// Delete removes a key, if it is there.
func (tx Tx) Delete(key string) error {
	return tx.write(`DELETE FROM records WHERE space = ? AND key = ?`, tx.space, key)
}

func (tx Tx) write(statement string, args ...any) error {
	if _, err := tx.db.ExecContext(tx.ctx, statement, args...); err != nil {
		return failure(err)
	}
	_, err := tx.db.ExecContext(tx.ctx,
		`INSERT INTO versions VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1`, tx.space)
	return failure(err)
}

func (tx Tx) between(from, before string) (map[string][]byte, error) {
	rows, err := tx.db.QueryContext(tx.ctx,
		`SELECT key, value FROM records WHERE space = ? AND key >= ? AND key < ?`, tx.space, from, before)
	if err != nil {
		return nil, failure(err)
	}
	defer rows.Close()
	found := map[string][]byte{}
	for rows.Next() {
		var key string
		var value []byte
		if err := rows.Scan(&key, &value); err != nil {
			return nil, failure(err)
		}
		if value == nil {
			value = []byte{} // nil would mean that there is no record
		}
		found[key] = value
	}
	return found, failure(rows.Err())
}

func failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store: %w", err)
}
