package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func archiveOf(t *testing.T, manifest string, entries ...tar.Header) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := writer{archive: tar.NewWriter(zipped)}
	must(t, w.put(manifestName, strings.NewReader(manifest), int64(len(manifest))))
	must(t, w.put("data/first", strings.NewReader("text"), 4))
	for _, entry := range entries {
		must(t, w.archive.WriteHeader(&entry))
	}
	must(t, errors.Join(w.archive.Close(), zipped.Close()))
	return out.Bytes()
}

func TestABadArchiveLeavesNothing(t *testing.T) {
	const current = `{"format": 1}`
	refuses := func(archive []byte, reason string) {
		t.Helper()
		dir := t.TempDir()
		file := filepath.Join(dir, "archive")
		must(t, os.WriteFile(file, archive, 0o600))
		if _, err := Restore(t.Context(), file, filepath.Join(dir, "data")); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
		if left, _ := os.ReadDir(dir); len(left) != 1 {
			t.Errorf("%s: left %v", reason, left)
		}
	}
	refuses(archiveOf(t, `{"format": 2}`), "newer toolgate")
	refuses(archiveOf(t, current, tar.Header{Name: "data/first"}), "exists")
	for _, entry := range []tar.Header{
		{Name: "data/../../out"}, {Name: "data//out"}, {Name: "out"}, {Name: "data/gateway.lock"}, {Name: "data/cache/code"},
		{Name: "data/l", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "data/l", Typeflag: tar.TypeLink, Linkname: "data/first"},
	} {
		refuses(archiveOf(t, current, entry), "not a plain file")
	}
	good := archiveOf(t, current)
	for size := range good {
		refuses(good[:size], "damaged")
	}
	good[len(good)-6] ^= 1
	refuses(good, "damaged")
}

func TestARecordBeingWrittenIsLeftOut(t *testing.T) {
	from, to, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "archive")
	must(t, os.Mkdir(filepath.Join(from, audit.Folder), 0o700))
	must(t, os.WriteFile(filepath.Join(from, "audit/1.jsonl"), []byte("whole\n"+strings.Repeat("x", 9000)), 0o600))
	_, err := Create(t.Context(), from, file)
	must(t, err)
	_, err = Restore(t.Context(), file, to)
	must(t, err)
	if text, _ := os.ReadFile(filepath.Join(to, "audit/1.jsonl")); string(text) != "whole\n" {
		t.Errorf("restored %.20q", text)
	}
}

func TestTheLogAndDatabaseMustBeRegularFiles(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	must(t, os.WriteFile(outside, nil, 0o600))
	link := func(name string) error { return os.Symlink(outside, name) }
	fifo := func(name string) error { return syscall.Mkfifo(name, 0o600) }
	for _, name := range []string{"audit/1.jsonl", store.DatabaseFile} {
		for _, plant := range []func(string) error{link, fifo} {
			from := t.TempDir()
			must(t, os.Mkdir(filepath.Join(from, audit.Folder), 0o700))
			must(t, plant(filepath.Join(from, name)))
			_, err := Create(t.Context(), from, filepath.Join(t.TempDir(), "archive"))
			if err == nil || !strings.Contains(err.Error(), name+" is a link or a special file") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}
