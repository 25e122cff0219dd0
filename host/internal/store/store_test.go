package store

import (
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
