package store

import (
	"context"
	"database/sql"
	"errors"
)

// sqliteRecords are the embedded store's.
type sqliteRecords struct {
	db *sql.DB
	// writing admits one writer, so that the others wait in order and leave the
	// connections to readers. It holds at most one waiter for each space.
	writing   queue
	turnstile *turnstile
}

func (s sqliteRecords) close() error {
	defer s.turnstile.close()
	return s.db.Close()
}

func (s sqliteRecords) view(ctx context.Context, space string) reader {
	return &sqliteTx{ctx: ctx, db: s.db, space: space}
}

func (s sqliteRecords) update(ctx context.Context, space string, change func(Tx) error) error {
	return s.writing.do(ctx, func() error { return s.transact(ctx, space, change) })
}

func (s sqliteRecords) transact(ctx context.Context, space string, change func(Tx) error) error {
	var tx *sql.Tx
	err := s.turnstile.pass(ctx, func() (err error) {
		// Were ctx to end the transaction, its rollback could outlast this writer's turn.
		tx, err = s.db.BeginTx(context.WithoutCancel(ctx), nil)
		return err
	})
	if err != nil {
		return failure(err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(Tx{&sqliteTx{ctx: ctx, db: tx, space: space}}); err != nil {
		return err
	}
	return failure(tx.Commit())
}

func (s sqliteRecords) scrub(ctx context.Context) error {
	return s.writing.do(ctx, func() error {
		var busy, pages, moved int
		err := s.db.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
		if err == nil && busy != 0 {
			err = errors.New("a reader is in the way")
		}
		return failure(err)
	})
}

func (s sqliteRecords) version(ctx context.Context, space string) (int64, error) {
	var version int64
	err := s.db.QueryRowContext(ctx, `SELECT version FROM versions WHERE space = ?`, space).Scan(&version)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return version, failure(err)
}

type sqliteTx struct {
	ctx   context.Context
	db    querier
	space string
	wrote bool
}

// querier is a database or a transaction.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func (tx *sqliteTx) Put(key string, value []byte) error {
	return tx.write(`INSERT OR REPLACE INTO records (space, key, value) VALUES (?, ?, ?)`, tx.space, key, value)
}

func (tx *sqliteTx) Delete(key string) error {
	return tx.write(`DELETE FROM records WHERE space = ? AND key = ?`, tx.space, key)
}

func (tx *sqliteTx) write(statement string, args ...any) error {
	if _, err := tx.db.ExecContext(tx.ctx, statement, args...); err != nil || tx.wrote {
		return failure(err)
	}
	tx.wrote = true
	_, err := tx.db.ExecContext(tx.ctx,
		`INSERT INTO versions VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1`, tx.space)
	return failure(err)
}

func (tx *sqliteTx) Get(key string) ([]byte, error) {
	found, err := tx.Range(key, key+"\x00", 1)
	return found[key], err
}

func (tx *sqliteTx) Range(from, before string, limit int) (map[string][]byte, error) {
	rows, err := tx.db.QueryContext(tx.ctx,
		`SELECT key, value FROM records WHERE space = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?`, tx.space, from, before, limit)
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
