package store

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// queue is a lock that is given in the order of asking, as a channel serves its senders. It has room for one.
type queue chan struct{}

// do calls work while it holds the lock.
func (q queue) do(ctx context.Context, work func() error) error {
	select {
	case q <- struct{}{}:
		defer func() { <-q }()
		return work()
	case <-ctx.Done():
		return failure(ctx.Err())
	}
}

// turnstileWait is longer than SQLite's busy_timeout, for which a holder may wait.
const turnstileWait = 10 * time.Second

// turnstile is a file that a process locks while it waits for SQLite's write lock.
// SQLite's waiters only poll, so without it a gateway that writes without pause
// would shut out a command. It is nil for a store in memory.
type turnstile struct{ file *os.File }

func openTurnstile(path string) (*turnstile, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	return &turnstile{file}, err
}

// pass calls begin while it holds the lock.
func (t *turnstile) pass(ctx context.Context, begin func() error) error {
	if t == nil {
		return begin()
	}
	for deadline := time.Now().Add(turnstileWait); ctx.Err() == nil; time.Sleep(time.Millisecond) {
		switch err := t.flock(syscall.LOCK_EX | syscall.LOCK_NB); {
		case err == nil:
			defer func() { _ = t.flock(syscall.LOCK_UN) }() // it fails only on a closed file, which holds no lock
			return begin()
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return err
		case time.Now().After(deadline):
			return errors.New("another process keeps " + t.file.Name() + " locked")
		}
	}
	return ctx.Err()
}

// flock goes through Control, which keeps the descriptor from being closed and reused meanwhile.
func (t *turnstile) flock(how int) error {
	raw, err := t.file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = syscall.Flock(int(fd), how) })
	return errors.Join(closed, err)
}

func (t *turnstile) close() {
	if t != nil {
		_ = t.file.Close() // nothing was written to it
	}
}
