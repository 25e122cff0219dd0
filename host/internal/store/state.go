package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const nodeFile = "node.id"

var nodeLine = regexp.MustCompile(`^toolgate node 1 ([A-Z2-7]{26,})\s*$`)

// State is what a gateway keeps, embedded or shared.
type State struct {
	Records  *Store
	Counters *Counters
	Node     string // tells this gateway from the others on the store, across restarts
}

// OpenState holds the data folder against other gateways until Close.
func OpenState(cfg *config.Config) (*State, error) {
	if cfg.Store != nil {
		return openShared(cfg)
	}
	counters, err := OpenCounters(cfg.DataDir, time.Now) // first: it locks the folder
	if err != nil {
		return nil, err
	}
	records, err := Open(cfg.DataDir)
	if err != nil {
		return nil, errors.Join(err, counters.Close())
	}
	return &State{records, counters, "local"}, nil
}

// Close closes the records and the counters, and releases the folder.
func (s *State) Close() error { return errors.Join(s.Records.Close(), s.Counters.Close()) }

func openShared(cfg *config.Config) (*State, error) {
	lock, err := lockFolder(cfg.DataDir)
	if err != nil {
		return nil, err
	}
	node, err := nodeID(filepath.Join(cfg.DataDir, nodeFile))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	records, err := OpenConfigured(cfg)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &State{records, &Counters{shared: &redisCounters{redis: records.shared, room: maxCounters / 2, share: maxPerMinter}, stop: lock.Close}, node}, nil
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
