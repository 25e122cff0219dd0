package backup

import (
	"archive/tar"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const serverFolder = "folders/alice.lock/notes-01234567"

func plant(t *testing.T, folder, name string, mode fs.FileMode, modified time.Time) {
	t.Helper()
	path := filepath.Join(folder, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(name), mode))
	must(t, os.Chtimes(path, modified, modified))
}

// roundTrip returns the server's folder as it was restored.
func roundTrip(t *testing.T, dataDir string) (string, *Summary) {
	t.Helper()
	to, file := t.TempDir(), filepath.Join(t.TempDir(), "archive")
	summary, err := Create(t.Context(), dataDir, file)
	must(t, err)
	_, err = Restore(t.Context(), file, to)
	must(t, err)
	return filepath.Join(to, serverFolder), summary
}

func TestAServersFolderIsRestoredWholeWithoutItsCaches(t *testing.T) {
	dataDir, then := t.TempDir(), time.Unix(1_700_000_000, 5000)
	folder := filepath.Join(dataDir, serverFolder)
	kept := map[string]fs.FileMode{
		"notes.json": 0o600, "home/bin/run": 0o700, "Cargo.lock": 0o400, "a.next": 0o600, "cache/x": 0o600, "project/tmp/x": 0o600, "line\nbreak": 0o600,
		"home/.npm/_npx/used/node_modules/.package-lock.json": 0o600,
	}
	if os.WriteFile(filepath.Join(t.TempDir(), "\xff"), nil, 0o600) == nil { // some file systems take only UTF-8
		kept["not\xffUTF-8"] = 0o600
	}
	dropped := []string{"tmp/x", "home/.cache/uv/x", "home/.npm/_cacache/x", "home/.npm/_npx/unused/node_modules/.package-lock.json", "home/.npm/_npx/unused/node_modules/p/x"}
	for name, mode := range kept {
		plant(t, folder, name, mode, then)
	}
	for _, name := range dropped {
		plant(t, folder, name, 0o600, then)
	}
	const memory = "home/.npm/_npx/used/node_modules/p/memory.jsonl"
	plant(t, folder, memory, 0o600, then.Add(time.Millisecond))
	must(t, os.Mkdir(filepath.Join(folder, "empty"), 0o700))
	must(t, os.Symlink("/etc", filepath.Join(folder, "link")))

	restored, _ := roundTrip(t, dataDir)
	restored, summary := roundTrip(t, strings.TrimSuffix(restored, serverFolder)) // what a restore leaves is backed up alike
	for name, mode := range kept {
		text, err := os.ReadFile(filepath.Join(restored, name))
		must(t, err)
		if info, _ := os.Stat(filepath.Join(restored, name)); string(text) != name || info.Mode() != mode || !info.ModTime().Equal(then) {
			t.Errorf("%q came back as %q, %v, %v", name, text, info.Mode(), info.ModTime())
		}
	}
	for _, name := range append(dropped, "empty", memory) {
		if _, err := os.Lstat(filepath.Join(restored, name)); (err != nil) != slices.Contains(dropped, name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if target, _ := os.Readlink(filepath.Join(restored, "link")); target != "/etc" || summary.Files != len(kept)+1 || len(summary.LeftOut) > 0 {
		t.Errorf("the link leads to %q; %+v", target, summary)
	}
}

func TestNothingInAServersFolderFailsABackup(t *testing.T) {
	dataDir := t.TempDir()
	folder := filepath.Join(dataDir, serverFolder)
	plant(t, folder, "kept", 0o600, time.Now())
	plant(t, folder, "holes", 0o600, time.Now())
	must(t, os.Truncate(filepath.Join(folder, "holes"), 1<<40))
	must(t, syscall.Mkfifo(filepath.Join(folder, "fifo"), 0o600))
	root, err := os.OpenRoot(folder)
	must(t, err)
	defer root.Close()
	must(t, root.MkdirAll(strings.Repeat(strings.Repeat("d", 200)+"/", 30), 0o700))
	want := 3
	if os.Geteuid() != 0 {
		plant(t, folder, "unreadable", 0, time.Now())
		want++
	}
	restored, summary := roundTrip(t, dataDir)
	if _, err := os.Stat(filepath.Join(restored, "kept")); err != nil || len(summary.LeftOut) != want {
		t.Errorf("%v; left out %.60q", err, summary.LeftOut)
	}
}

func TestNoEntryIsRestoredThroughALink(t *testing.T) {
	outside, dir := t.TempDir(), t.TempDir()
	link := dataPrefix + serverFolder + "/link"
	for _, through := range []tar.Header{{Name: link + "/x"}, {Name: link + "/x", Typeflag: tar.TypeSymlink, Linkname: "y"}} {
		archive := archiveOf(t, `{"format": 1}`, tar.Header{Name: link, Typeflag: tar.TypeSymlink, Linkname: outside}, through)
		must(t, os.WriteFile(filepath.Join(dir, "archive"), archive, 0o600))
		_, err := Restore(t.Context(), filepath.Join(dir, "archive"), filepath.Join(dir, "data"))
		if left, _ := os.ReadDir(outside); err == nil || len(left) > 0 {
			t.Errorf("got %v, and left %v", err, left)
		}
	}
}
