package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	journalFile = "counters.journal"
	// LockFile is held by the gateway that uses a data folder.
	LockFile  = "gateway.lock"
	syncEvery = 500 * time.Millisecond
)

// OpenCounters restores the counters in dataDir, and holds that folder against
// other gateways until Close.
func OpenCounters(dataDir string, now func() time.Time) (*Counters, error) {
	lock, err := lockFolder(dataDir)
	if err != nil {
		return nil, err
	}
	c := ScratchCounters(now)
	c.journal = &journal{path: filepath.Join(dataDir, journalFile)}
	if err := c.restore(); err != nil {
		lock.Close()
		return nil, fmt.Errorf("cannot open the limit counters %s: %w", c.journal.path, err)
	}
	closing, closed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(closed)
		c.maintainUntil(closing)
	}()
	c.stop = sync.OnceValue(func() error {
		close(closing)
		<-closed
		c.mu.Lock()
		defer c.mu.Unlock()
		return errors.Join(c.journal.close(), lock.Close())
	})
	return c, nil
}

// Err is the standing failure to write the journal, if there is one.
func (c *Counters) Err() error {
	if c.journal == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.journal.failed
}

// Close syncs the journal and releases the folder.
func (c *Counters) Close() error {
	if c.stop == nil {
		return nil
	}
	return c.stop()
}

func lockFolder(dataDir string) (*flock.Flock, error) {
	if err := makeDataDir(dataDir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dataDir, LockFile))
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond) // InUse holds it for a moment
	defer cancel()
	held, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !held {
		return nil, fmt.Errorf("another gateway is using the data folder %s; stop it, or give this one its own data_dir", dataDir)
	}
	return lock, nil
}

func (c *Counters) restore() error {
	data, err := os.ReadFile(c.journal.path)
	if err == nil {
		err = replay(data, func(at int64, entries []entry) {
			c.clock.now = max(c.clock.now, at)
			c.apply(at, entries)
		})
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	c.sweep(c.clock.read())
	return c.checkpoint()
}

// checkpoint replaces the journal with one that holds just the present state.
func (c *Counters) checkpoint() error {
	state := appendRecord(nil, c.clock.now, nil)
	var entries []entry
	for id, counter := range c.live {
		entries = entries[:0]
		for _, b := range counter.buckets {
			entries = append(entries, entry{id, b})
		}
		state = appendRecord(state, c.clock.now, entries)
	}
	return c.journal.replace(state)
}

func (c *Counters) maintainUntil(closing <-chan struct{}) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-closing:
			return
		case <-ticker.C:
			c.maintain()
		}
	}
}

// maintain syncs the journal, or rewrites it if it is long or has failed. An
// error stays with the journal, where it refuses charges until a rewrite works.
func (c *Counters) maintain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	j := c.journal
	switch {
	case j.failed != nil || j.overgrown():
		j.failed = c.checkpoint()
	case j.unsynced:
		j.unsynced = false
		file := j.file
		c.mu.Unlock() // calls do not wait for the disk
		err := file.Sync()
		c.mu.Lock()
		if err != nil {
			j.failed = err
		}
	}
}

// InUse reports whether a gateway holds the data folder.
func InUse(dataDir string) bool {
	lock := flock.New(filepath.Join(dataDir, LockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}
