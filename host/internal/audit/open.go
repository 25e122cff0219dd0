package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

// ErrLocked is wrapped by Open's error while another process writes the log.
var ErrLocked = errors.New("another toolgate is writing the audit log")

// Open takes over the log in dataDir, or starts one. It reads only the ends of
// the segments.
func Open(dataDir string, options Options) (*Log, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Brief {
		options.MaxAge = 0 // a command may have read other bounds than the gateway will
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if err := os.MkdirAll(logDir(dataDir), 0o700); err != nil {
		return nil, err
	}
	l := &Log{
		dataDir: dataDir, options: options, head: origin(), oldest: 1,
		lock: flock.New(filepath.Join(dataDir, "audit.lock"), flock.SetPermissions(0o600)),
		turn: flock.New(filepath.Join(dataDir, TurnFile), flock.SetPermissions(0o600)),
		wake: make(chan struct{}, 1), crowded: make(chan struct{}, 1),
		stop: make(chan struct{}), running: running{calls: map[id]struct{}{}},
	}
	l.roomMade.L = &l.mu
	l.entries.New = func() any { return &entry{room: make([]byte, 1024)} }
	err := l.acquire()
	if err == nil {
		err = l.load()
	}
	if err != nil {
		return nil, errors.Join(err, l.lock.Unlock(), l.turn.Unlock())
	}
	l.upkeep.Go(l.keepUp)
	if l.prunes() {
		l.upkeep.Go(newPruner(l).run)
	}
	return l, nil
}

// acquire waits for a brief writer, so that a command never keeps a gateway from starting.
func (l *Log) acquire() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if _, err := l.turn.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("waiting for another command to finish with the audit log: %w", err)
	}
	if locked, err := l.lock.TryLock(); err != nil {
		return fmt.Errorf("locking the audit log: %w", err)
	} else if !locked {
		return fmt.Errorf("%w in %s: stop it, or choose another data_dir", ErrLocked, l.dataDir)
	}
	if l.options.Brief {
		return nil
	}
	return l.turn.Unlock()
}

func (l *Log) load() error {
	r, err := OpenReader(l.dataDir)
	if err != nil {
		return err
	}
	defer r.Close()
	segments := r.segments
	if n := len(segments); n > 0 && segments[n-1].size == 0 {
		// A crash came between creating the segment and writing its header.
		if err := os.Remove(segments[n-1].file.Name()); err != nil {
			return err
		}
		segments = segments[:n-1]
	}
	key, err := readKey(l.dataDir)
	isNew := errors.Is(err, fs.ErrNotExist) && len(segments) == 0
	if isNew {
		key, err = createKey(l.dataDir)
	}
	if err != nil {
		return l.unusable(err)
	}
	l.key, l.sealer = key, newSealer(key)
	_ = os.Remove(draftPath(l.dataDir)) // what a crash left; the next draft replaces it anyway
	switch {
	case isNew:
		return l.rotate(l.now())
	case len(segments) == 0:
		return l.startOver()
	}
	return l.resume(segments, r.replaced)
}

// startOver leaves a trace of a log that has a key and no records, since the new
// chain will verify. It is no error, because a crash in the first start does that too.
func (l *Log) startOver() error {
	if err := l.rotate(l.now()); err != nil {
		return err
	}
	const detail = "the audit log had a key but no records; any earlier ones were removed"
	l.options.Log.Warn(detail, "folder", logDir(l.dataDir))
	// A failure here stands in Err, and is no reason not to start.
	_ = l.Note(&Act{Actor: self, Action: "audit.restart", Detail: detail})
	return nil
}

func (l *Log) unusable(cause error) error {
	return fmt.Errorf("%w\nRestore it, or move %s and %s away to start a new log", cause, logDir(l.dataDir), keyPath(l.dataDir))
}

// resume takes the anchor from the newest header and not from what is on disk,
// so that a restart does not excuse segments that were removed by hand.
func (l *Log) resume(segments []*segment, replaced []int64) (err error) {
	newest := segments[len(segments)-1]
	if !newest.isSealed(l.sealer) {
		return l.unusable(fmt.Errorf("%s was renamed, has a damaged first line, or was written with another key", newest.file.Name()))
	}
	l.oldest = newest.header.Oldest
	for _, s := range segments {
		if s.number < l.oldest {
			l.pending.pruned = append(l.pending.pruned, s.number)
		} else if err := l.adopt(s); err != nil {
			return err
		}
	}
	for _, number := range replaced {
		if slices.ContainsFunc(l.earlier, func(e extent) bool { return e.first <= number && number < e.number }) || number < l.oldest {
			l.pending.pruned = append(l.pending.pruned, number)
		}
	}
	last := len(l.earlier) - 1
	l.current, l.spent, l.allowance = l.earlier[last], newest.isCompacted(), math.MaxInt64
	if l.setEarlier(l.earlier[:last]); l.size() <= l.parts(actsWaitAt) {
		l.allowance = 0
	}
	if l.file, err = os.OpenFile(newest.file.Name(), os.O_WRONLY, 0); err != nil {
		return err
	}
	return l.repair(newest.torn)
}

// adopt counts a segment as kept, and goes on from its last readable record.
// Damaged lines stay where they are, for Verify to report.
func (l *Log) adopt(s *segment) error {
	kept := extent{number: s.number, first: s.number, size: s.size, last: l.now(), stamp: l.ids.stamp / 1000}
	var gap *digest // after the last record
	err := s.backward(func(line []byte) bool {
		if isGap(line) && s.isCompacted() && gap == nil {
			gap = new(digest(line[len(gapOpen):]))
		}
		f, ok := parseFrame(line)
		if !ok {
			return true
		}
		written, err := f.time()
		if err == nil {
			kept.last, l.head = written, *cmp.Or(gap, new(f.hash()))
			l.latest = time.UnixMilli(f.stamp + 1) // stamps are never behind the clock
			l.ids = idSource{stamp: f.stamp * 1000, clock: written.UnixMicro()}
		}
		return err != nil
	})
	if kept.started = kept.last; s.isSealed(l.sealer) {
		kept.first, kept.stamp = s.first(), s.header.frame.stamp
		kept.started, _ = s.header.frame.time() // it is sealed, so it is a time
	}
	l.earlier = append(l.earlier, kept)
	return err
}

// repair drops a record that a crash cut short. Its call was never forwarded,
// unless the power failed.
func (l *Log) repair(torn int64) error {
	if torn == 0 {
		return nil
	}
	if err := l.file.Truncate(l.current.size); err != nil {
		return errors.Join(err, l.file.Close())
	}
	l.options.Log.Warn("dropped a torn record from the end of the audit log", "file", l.file.Name(), "bytes", torn)
	// A failure here stands in Err, and is no reason not to start.
	_ = l.Note(&Act{Actor: self, Action: "audit.repair", Detail: fmt.Sprintf("dropped a torn record of %d bytes", torn)})
	return nil
}

const (
	keyPrefix = "toolgate-audit-key-1:"
	keySize   = 32
)

func keyPath(dataDir string) string { return filepath.Join(dataDir, "audit.key") }

func readKey(dataDir string) ([]byte, error) {
	text, err := os.ReadFile(keyPath(dataDir))
	if err != nil {
		return nil, fmt.Errorf("the audit log's key cannot be read: %w", err)
	}
	encoded, known := strings.CutPrefix(strings.TrimSpace(string(text)), keyPrefix)
	key, err := hex.DecodeString(encoded)
	if !known || err != nil || len(key) != keySize {
		return nil, fmt.Errorf("%s is damaged, or was written by a newer toolgate", keyPath(dataDir))
	}
	return key, nil
}

// createKey puts the key on disk, whole, before any record depends on it.
func createKey(dataDir string) ([]byte, error) {
	key := make([]byte, keySize)
	rand.Read(key)
	return key, disk.Replace(keyPath(dataDir), fmt.Appendf(nil, "%s%x\n", keyPrefix, key), 0o600)
}

// Exists reports whether a log was ever started in dataDir.
func Exists(dataDir string) bool {
	_, err := os.Stat(keyPath(dataDir))
	return err == nil
}
