package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const (
	upkeepInterval = 500 * time.Millisecond
	self           = "toolgate" // the actor of the log's own acts
)

// chores is the work that waits for the disk, and so is never done under mu.
type chores struct {
	sync    bool
	syncDir bool
	retired []*os.File // to sync and close
	pruned  []int64    // to remove, once the header that excuses them is on disk
}

func (l *Log) keepUp() {
	ticks := time.Tick(upkeepInterval)
	for {
		select {
		case <-l.stop:
			return
		case <-ticks:
			l.review()
		case <-l.wake:
		}
		l.flush()
	}
}

// review does what must not wait for the next record: a gateway that is idle
// still prunes, and one that is not ready gets no calls to recover with.
func (l *Log) review() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	if _, err := os.Stat(l.file.Name()); errors.Is(err, fs.ErrNotExist) {
		l.spent = true // what is written to a removed file is lost
	}
	if l.spent || l.isOverdue(now) {
		if err := l.rotate(now); err != nil {
			l.spent = true
			l.noteWrite(err)
		}
	}
	if l.size() > l.parts(pruneFrom) || l.pruneErr != nil {
		signal(l.crowded)
	}
	l.announce(now)
	if l.writeErr == nil && (l.refused == 0 || l.pruneErr != nil) || l.stuck() != nil {
		return
	}
	act := Act{Actor: self, Action: "audit.resume", Detail: fmt.Sprintf("%d records could not be written", l.refused)}
	if _, err := l.write(now, &entry{kind: typeAct, fields: act.appendFields(nil)}); err == nil {
		l.options.Log.Info("the audit log can be written again", "records_refused", l.refused)
		l.refused = 0
	}
}

// flush does the pending chores. If syncing fails they stay pending, and
// records are refused until it works.
func (l *Log) flush() {
	l.mu.Lock()
	work, file := l.pending, l.file
	l.pending = chores{}
	l.mu.Unlock()

	err := l.sync(work, file)
	if err == nil {
		l.discard(work)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("syncing the audit log: %w", err)
		l.pending = chores{
			sync: true, syncDir: true,
			retired: append(work.retired, l.pending.retired...),
			pruned:  append(work.pruned, l.pending.pruned...),
		}
	}
	l.syncErr = err
}

func (l *Log) sync(work chores, current *os.File) (err error) {
	for _, file := range work.retired {
		err = errors.Join(err, file.Sync())
	}
	if work.sync || len(work.pruned) > 0 {
		err = errors.Join(err, current.Sync())
	}
	if work.syncDir || len(work.pruned) > 0 {
		err = errors.Join(err, disk.SyncFolder(logDir(l.dataDir)))
	}
	return err
}

func (l *Log) discard(work chores) {
	for _, file := range work.retired {
		file.Close()
	}
	for _, number := range work.pruned {
		if err := os.Remove(segmentPath(l.dataDir, number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			l.options.Log.Error("an old segment of the audit log cannot be removed", "error", err)
		}
	}
}
