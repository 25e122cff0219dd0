package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
)

const (
	termTimeout  = 3 * time.Second        // between TERM and KILL
	drainTimeout = 200 * time.Millisecond // for the last output, when a grandchild keeps the pipes open
)

// child is a stdio server's process, with all that it starts.
type child struct {
	*process.Process
	stdin, stdout, stderr *os.File
	readers               sync.WaitGroup
	refused               atomic.Bool // it was refused a write
}

func startChild(ended context.Context, fail context.CancelCauseFunc, c *conn) (transport, error) {
	ch := &child{}
	if err := ch.start(c); err != nil {
		closeAll(ch.stdin, ch.stdout, ch.stderr)
		return nil, err
	}
	p := newPipe(ended, c, ch.stdin)
	go ch.wait()
	ch.readers.Go(func() { logStderr(c, ch.stderr) })
	ch.readers.Go(func() {
		p.read(ch.stdout)
		fail(ch.fate())
	})
	p.shutdown = func() {
		timeout := c.server.StopTimeout
		if !errors.Is(context.Cause(ended), c.retirement()) {
			timeout = 0 // it has failed, so it is not cleaning up
		}
		ch.stop(timeout)
	}
	return p, nil
}

// retirement is why the connection was stopped in good order, if it was.
func (c *conn) retirement() error {
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	return c.retired
}

func (ch *child) start(c *conn) error {
	pool := c.link.pool
	pool.mu.Lock()
	dataDir, protected := pool.dataDir, pool.protected
	pool.mu.Unlock()
	cmd, err := command(c.server.Upstream, c.owner, dataDir, protected)
	if err != nil {
		return err
	}
	var inErr, outErr error
	cmd.Stdio[0], ch.stdin, inErr = os.Pipe()
	ch.stdout, cmd.Stdio[1], outErr = os.Pipe()
	ch.stderr, cmd.Stdio[2], err = os.Pipe()
	defer closeAll(cmd.Stdio[:]...)
	if err := errors.Join(inErr, outErr, err); err != nil {
		return err
	}
	cmd.Refused = func(path string) {
		ch.refused.Store(true)
		c.log.Warn("the server was refused a write; "+protected.Advice(path),
			"path", diag.Clip(envBlanker(c.server.Env).Replace(path), maxStderrLine))
	}
	if ch.Process, err = process.Start(cmd); err != nil {
		return err
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if c.process = ch.Process; pool.protected != protected { // there was a reload meanwhile
		pool.stopExposed()
	}
	return nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (ch *child) wait() {
	<-ch.Exited()
	deadline := time.Now().Add(drainTimeout)
	_ = errors.Join(ch.stdout.SetReadDeadline(deadline), ch.stderr.SetReadDeadline(deadline))
}

// fate says why the child's output ended.
func (ch *child) fate() error {
	if !ch.exitsWithin(drainTimeout) {
		return errors.New("its process closed its output")
	}
	if ch.refused.Load() {
		return fmt.Errorf("its process ended (%s) after it was refused a write; the log has its stderr, and the path to add to the upstream's `write`", ch.Status())
	}
	return fmt.Errorf("its process ended (%s); the log has its stderr", ch.Status())
}

func (ch *child) exitsWithin(timeout time.Duration) bool {
	select {
	case <-ch.Exited():
		return true
	case <-time.After(timeout):
		return false
	}
}

// stop closes stdin first, because some servers only clean up then.
func (ch *child) stop(timeout time.Duration) {
	ch.stdin.Close()
	ch.exitsWithin(timeout)
	ch.Terminate() // even if it has exited: what it started may not have
	if ch.exitsWithin(termTimeout) {
		ch.awaitOutputEnd(termTimeout)
	}
	ch.Close()
	ch.readers.Wait()
	closeAll(ch.stdin, ch.stdout, ch.stderr)
}

// awaitOutputEnd gives the real server behind a wrapper, which TERM ends at once,
// time to clean up. It holds stderr until it has.
func (ch *child) awaitOutputEnd(timeout time.Duration) {
	ch.readers.Wait()
	if ch.stderr.SetReadDeadline(time.Now().Add(timeout)) == nil {
		_, _ = io.Copy(io.Discard, ch.stderr)
	}
}
