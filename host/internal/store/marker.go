package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	markerFile   = "store.id"
	markerLine   = "toolgate store 1 %s %d %s\n"
	restoredLine = "toolgate store 1 restored\n"
	// IdentityKey holds the store's identity, in the space that a Marker watches.
	IdentityKey = "store/id"
	maxReplaced = 64
	maxTags     = 1024
)

// identity tells a store from another one, and from an earlier copy of itself.
type identity struct {
	Format  int    `json:"format"`
	ID      string `json:"id"`
	Changes int64  `json:"changes"`
	// Tags has a random word for each of the latest changes, newest first, since an earlier
	// copy that has been written to can have the same count.
	Tags []string `json:"tags"`
	// Replaced is the identities whose loss has been dealt with, so that a replica
	// which was away does not report it again.
	Replaced []string `json:"replaced,omitempty"`
}

// follows reports whether i has every change of an earlier state, as far back as its tags tell.
func (i *identity) follows(earlier *identity) bool {
	since := i.Changes - earlier.Changes
	return since >= int64(len(i.Tags)) || since >= 0 && i.Tags[since] == earlier.Tags[0]
}

func newTag() string { return rand.Text()[:8] }

var identities = Codec[identity]{Noun: "store identity", Newest: 1, FormatOf: func(i *identity) int { return i.Format }}

// Marker is a data folder's note of the store that it last used. Its methods must not overlap.
type Marker struct {
	path    string // empty if the note is kept in memory only
	seen    identity
	doubt   string // what the file said, until a store has been renewed
	written string
}

// ReadMarker reads the note in dataDir. With no folder, it starts one in memory.
func ReadMarker(dataDir string) (*Marker, error) {
	if dataDir == "" {
		return &Marker{}, nil
	}
	m := &Marker{path: filepath.Join(dataDir, markerFile)}
	text, err := os.ReadFile(m.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case len(text) == 0:
		m.doubt = "the gateway stopped before it could store a revocation or a freeze"
	case string(text) == restoredLine:
		m.doubt = "the store was restored from a backup"
	default:
		m.seen.Tags = make([]string, 1)
		if _, err := fmt.Sscanf(string(text), markerLine, &m.seen.ID, &m.seen.Changes, &m.seen.Tags[0]); err != nil {
			m.doubt = markerFile + " is damaged, so the store cannot be told from an earlier copy"
		}
	}
	return m, nil
}

// MarkRestored notes that the store in dataDir has gone back in time.
func MarkRestored(dataDir string) error {
	return disk.Replace(filepath.Join(dataDir, markerFile), []byte(restoredLine), 0o600)
}

// FoundEmpty is the doubt about a store that has lost everything.
const FoundEmpty = "the store was found empty, where one had been"

// Check says why the store may lack changes that were made, or "". A store that
// is not identified, or is in doubt, needs Renew.
func (m *Marker) Check(tx Tx) (doubt string, identified bool, _ error) {
	stored, err := identities.Decode(tx.Get(IdentityKey))
	switch {
	case err != nil:
	case m.doubt != "":
		doubt = m.doubt
	case m.seen.ID == "":
	case stored == nil:
		doubt = FoundEmpty
	case stored.ID == m.seen.ID && !stored.follows(&m.seen):
		doubt = "the store is an earlier copy of the one that this gateway used"
	case stored.ID != m.seen.ID && !slices.Contains(stored.Replaced, m.seen.ID):
		doubt = "the store is not the one that this gateway used"
	}
	return doubt, stored != nil, err
}

// Renew gives the store a new identity. Once that is committed, call Renewed.
func (m *Marker) Renew(tx Tx) error {
	old, err := identities.Decode(tx.Get(IdentityKey))
	if err != nil {
		return err
	}
	replaced := []string{m.seen.ID}
	if old != nil {
		replaced = slices.Concat(replaced, []string{old.ID}, old.Replaced)
	}
	replaced = slices.Compact(slices.DeleteFunc(replaced, func(id string) bool { return id == "" }))
	return tx.Put(IdentityKey, rawjson.Encode(identity{1, rand.Text(), 0, []string{newTag()}, replaced[:min(len(replaced), maxReplaced)]}))
}

// Renewed drops the doubt that the file raised.
func (m *Marker) Renewed() { m.doubt = "" }

// CountChange notes a change whose loss must be noticed.
func CountChange(tx Tx) error {
	stored, err := identities.Decode(tx.Get(IdentityKey))
	if stored == nil {
		return err
	}
	stored.Changes++
	stored.Tags = slices.Insert(stored.Tags[:min(len(stored.Tags), maxTags-1)], 0, newTag())
	return tx.Put(IdentityKey, rawjson.Encode(stored))
}

// Observe remembers a store that has passed Check.
func (m *Marker) Observe(tx Tx) error {
	stored, err := identities.Decode(tx.Get(IdentityKey))
	if stored != nil {
		m.seen = *stored
	}
	return err
}

// Save writes what was last observed, unless the file has it.
func (m *Marker) Save() error {
	if m.path == "" || len(m.seen.Tags) == 0 {
		return nil
	}
	line := fmt.Sprintf(markerLine, m.seen.ID, m.seen.Changes, m.seen.Tags[0])
	if line == m.written {
		return nil
	}
	err := disk.Replace(m.path, []byte(line), 0o600)
	if err == nil {
		m.written = line
	}
	return err
}

// MarkUnsaved notes that a change is in force but not in the store. It empties the
// file, which needs no room on the disk.
func (m *Marker) MarkUnsaved() error {
	if m.written = ""; m.path == "" {
		return nil
	}
	return os.WriteFile(m.path, nil, 0o600)
}
