package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the database/sql driver
)

const (
	// DatabaseFile is the embedded store, in the data folder.
	DatabaseFile = "store.db"
	// With mode=rw, a connection that is opened after the file was removed makes no new one.
	databaseOptions = "mode=rw&_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)" +
		"&_pragma=synchronous(FULL)&_pragma=secure_delete(ON)"
	databaseConnections = 4
)

// migrations lead from each format version to the next. Only ever append.
var migrations = []string{
	`CREATE TABLE records (space TEXT, key TEXT, value BLOB, PRIMARY KEY (space, key)) STRICT, WITHOUT ROWID;
		 CREATE TABLE versions (space TEXT PRIMARY KEY, version INTEGER NOT NULL) STRICT, WITHOUT ROWID`,
}

// Open opens the store in dataDir, creating both if need be.
func Open(dataDir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dataDir, DatabaseFile))
	if err != nil {
		return nil, err
	}
	if err := makeDataDir(dataDir); err != nil {
		return nil, err
	}
	s, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store %s: %w", path, err)
	}
	return s, nil
}

// Scratch is an empty store in memory.
func Scratch() (*Store, error) {
	// Each connection would get a database of its own.
	return connect(":memory:", 1, nil)
}

func makeDataDir(dataDir string) error {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return fmt.Errorf("cannot create the data folder: %w", err)
	}
	return nil
}

func openFile(path string) (s *Store, _ error) {
	t, err := openTurnstile(path + ".lock")
	if err != nil {
		return nil, err
	}
	// SQLite fails rather than waits when two processes switch a new file to WAL.
	err = t.pass(context.Background(), func() (err error) {
		s, err = connectFile(path, t)
		return err
	})
	if err != nil {
		t.close()
		return nil, err
	}
	return s, nil
}

// connectFile creates the file itself, to set the mode that SQLite copies to its other
// files. It never opens an existing one: closing that would drop this process's locks.
func connectFile(path string, t *turnstile) (*Store, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	opened, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "file", Path: path, RawQuery: databaseOptions}
	s, err := connect(address.String(), databaseConnections, t)
	if err != nil {
		return nil, err
	}
	s.path, s.opened = path, opened
	return s, nil
}

func connect(address string, connections int, t *turnstile) (*Store, error) {
	db, err := sql.Open("sqlite", address)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	if err := migrate(db); err != nil {
		db.Close()
		return nil, err
	}
	return &Store{backend: sqliteRecords{db, make(queue, 1), t}}, nil
}

func migrate(db *sql.DB) error {
	var format int
	if err := db.QueryRow(`PRAGMA user_version`).Scan(&format); err != nil || format == len(migrations) {
		return err // a command that only reads need not wait for the write lock
	}
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := tx.QueryRow(`PRAGMA user_version`).Scan(&format); err != nil {
		return err
	}
	if format < 0 || format > len(migrations) {
		return NewerFormat(format, len(migrations))
	}
	for ; format < len(migrations); format++ {
		if _, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", migrations[format], format+1)); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// NewerFormat refuses data that a later version wrote.
func NewerFormat(found, known int) error {
	return fmt.Errorf("it has format %d and this toolgate knows formats up to %d; use a newer toolgate", found, known)
}
