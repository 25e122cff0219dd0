package limit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const nodeFile = "node.id"

var nodeLine = regexp.MustCompile(`^toolgate node 1 ([A-Z2-7]{26,})\s*$`)

// State is what a gateway keeps, embedded or shared.
type State struct {
	Records  *store.Store
	Counters Counters
	Node     string // tells this gateway from the others on the store, across restarts
	lock     io.Closer
}

// OpenState holds the data folder against other gateways until Close.
func OpenState(cfg *config.Config) (*State, error) {
	lock, err := store.LockFolder(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	records, err := store.OpenConfigured(cfg)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s := &State{Records: records, Node: "local", lock: lock}
	if records.Shared() {
		s.Counters = &shared{Redis: records.Redis(), room: maxCounters / 2, share: maxPerMinter}
		s.Node, err = nodeID(filepath.Join(cfg.DataDir, nodeFile))
	} else {
		s.Counters, err = openLocal(cfg.DataDir, time.Now)
	}
	if err != nil {
		return nil, errors.Join(err, records.Close(), lock.Close())
	}
	return s, nil
}

// Close closes the records and the counters, and releases the folder.
func (s *State) Close() error {
	return errors.Join(s.Records.Close(), s.Counters.Close(), s.lock.Close())
}

func nodeID(path string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id := rand.Text()
		return id, disk.Replace(path, []byte("toolgate node 1 "+id+"\n"), 0o600)
	} else if err != nil {
		return "", err
	}
	match := nodeLine.FindSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%s is damaged, or from a newer toolgate; delete it to have a new id made", path)
	}
	return string(match[1]), nil
}
