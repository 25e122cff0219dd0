package process

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachNameHasFoldersThatOnlyItsPurgeDeletes(t *testing.T) {
	dataDir, outside := t.TempDir(), t.TempDir()
	names := []string{"alice", "Alice", "..", ".", "@shared", "corp:a/../b", "corp:a_.._b", "corp:\x00\xff", strings.Repeat("x", 300), strings.Repeat("x", 301)}
	folders := map[string]string{}
	for _, name := range names {
		for _, id := range []string{"revoked", "new"} {
			folder, err := MakeFolder(dataDir, Owner{name, id}, "u", nil)
			if err != nil || folders[strings.ToLower(folder)] != "" {
				t.Fatalf("%q got %s: %v", name, folder, err)
			}
			folders[strings.ToLower(folder)] = name
			_ = os.Symlink(outside, filepath.Join(folder, "link"))
			_ = os.MkdirAll(filepath.Join(folder, "locked/in"), 0o700)
			_ = os.Chmod(filepath.Join(folder, "locked"), 0)
		}
	}
	if _, err := MakeFolder(dataDir, Owner{}, "u", nil); err != nil {
		t.Fatal(err)
	}
	for i, name := range names {
		found, err := Purge(dataDir, name)
		again, _ := Purge(dataDir, name)
		if left, _ := os.ReadDir(filepath.Join(dataDir, Folders)); err != nil || !found || again || len(left) != len(names)-i {
			t.Errorf("%q: %v, %v, %v; left %v", name, found, again, err, left)
		}
	}
	if _, err := os.Stat(outside); err != nil {
		t.Error(err)
	}
}
