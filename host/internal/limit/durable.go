package limit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	journalFile = "counters.journal"
	syncEvery   = 500 * time.Millisecond
)

// openLocal restores the counters in dataDir, whose lock the caller holds.
func openLocal(dataDir string, now func() time.Time) (*local, error) {
	c := newLocal(now)
	c.journal = &journal{path: filepath.Join(dataDir, journalFile)}
	if err := c.restore(); err != nil {
		return nil, fmt.Errorf("cannot open the limit counters %s: %w", c.journal.path, err)
	}
	closing, maintaining := make(chan struct{}), new(sync.WaitGroup)
	maintaining.Go(func() { c.maintainUntil(closing) })
	c.stop = sync.OnceValue(func() error {
		close(closing)
		maintaining.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.journal.close()
	})
	return c, nil
}

func (c *local) Err() error {
	if c.journal == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.journal.failed
}

func (c *local) Close() error {
	if c.stop == nil {
		return nil
	}
	return c.stop()
}

func (c *local) restore() error {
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
func (c *local) checkpoint() error {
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

func (c *local) maintainUntil(closing <-chan struct{}) {
	ticks := time.Tick(syncEvery)
	for {
		select {
		case <-closing:
			return
		case <-ticks:
			c.maintain()
		}
	}
}

// maintain syncs the journal, or rewrites it if it is long or has failed. An
// error stays with the journal, where it refuses charges until a rewrite works.
func (c *local) maintain() {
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
