package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func TestEmbeddedRecords(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#% name")
	recordContract(t, func() *Store {
		s := must(Open(dir))
		t.Cleanup(func() { s.Close() })
		return s
	})
	equal(t, must(os.Stat(dir)).Mode().Perm(), os.FileMode(0o700))
	for _, name := range []string{DatabaseFile, DatabaseFile + "-wal", DatabaseFile + "-shm"} {
		equal(t, must(os.Stat(filepath.Join(dir, name))).Mode().Perm(), os.FileMode(0o600))
	}
}

func TestScratchRecords(t *testing.T) {
	s := must(Scratch())
	defer s.Close()
	recordContract(t, func() *Store { return s })
}

func TestManyOpenANewFolderAtOnce(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			s, err := Open(dir)
			if err != nil {
				t.Error(err)
				return
			}
			s.Close()
		})
	}
	wg.Wait()
}

func TestNewerStoreIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := must(Open(dir))
	must(s.backend.(sqliteRecords).db.Exec(`PRAGMA user_version = 99`))
	check(t, s.Close())
	_, err := Open(dir)
	refused(t, err, "format 99")
}

func TestARemovedOrReplacedFileIsLost(t *testing.T) {
	dir := t.TempDir()
	s, scratch, path := must(Open(dir)), must(Scratch()), filepath.Join(dir, DatabaseFile)
	defer s.Close()
	defer scratch.Close()
	must(s.Secret(t.Context(), "one"))
	check(t, errors.Join(s.Lost(), scratch.Lost()))
	check(t, os.Remove(path))
	refused(t, s.Lost(), "is gone")
	check(t, os.WriteFile(path, nil, 0o600))
	refused(t, s.Lost(), "was replaced")
}

func TestInMemory(t *testing.T) {
	records := map[string][]byte{"a/1": {1}, "a/2": {2}, "b": {3}}
	tx := InMemory(records)
	check(t, errors.Join(tx.Put("a/3", nil), tx.Delete("a/1")))
	equal(t, must(tx.Get("a/1")), []byte(nil))
	equal(t, must(tx.List("a/")), map[string][]byte{"a/2": {2}, "a/3": {}})
	equal(t, records, map[string][]byte{"a/2": {2}, "a/3": {}, "b": {3}})
}
