package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// keeperScript leads the child's process group and waits on a pipe that only the
// gateway holds. If the gateway is killed, the script ends the whole group, which
// a parent-death signal would not do for what sh, npx or uvx started. While the
// keeper is unreaped, the group's id also cannot pass to a stranger.
const keeperScript = `trap '' HUP INT TERM; read _; sleep 2; kill -s TERM 0; sleep 2; kill -s KILL 0`

const (
	termPatience  = 3 * time.Second        // between TERM and KILL
	drainPatience = 200 * time.Millisecond // for the last output, when a grandchild keeps the pipes open
)

// child is a stdio server's process group.
type child struct {
	keeper, server        *exec.Cmd
	lifeline              io.Closer
	stdin, stdout, stderr *os.File
	exited                chan struct{}
	readers               sync.WaitGroup
}

func startChild(ended context.Context, fail context.CancelCauseFunc, c *conn) (transport, error) {
	ch := &child{exited: make(chan struct{})}
	if err := ch.start(c); err != nil {
		ch.kill()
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
		patience := c.server.StopTimeout
		if !errors.Is(context.Cause(ended), c.retirement()) {
			patience = 0 // it has failed, so it is not cleaning up
		}
		ch.stop(patience)
	}
	return p, nil
}

// retirement is why the connection was stopped in good order, if it was.
func (c *conn) retirement() error {
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	return c.retired
}

func (ch *child) start(c *conn) (err error) {
	if ch.server, err = command(c.server.Upstream); err != nil {
		return err
	}
	ch.keeper = exec.Command("/bin/sh", "-c", keeperScript, "toolgate-keeper")
	ch.keeper.Env = []string{"PATH=/usr/bin:/bin"}
	ch.keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if ch.lifeline, err = ch.keeper.StdinPipe(); err == nil {
		err = ch.keeper.Start()
	}
	if err != nil {
		return fmt.Errorf("starting the shell that guards its process group: %w", err)
	}
	// Pipes of our own, so that Wait returns even while a grandchild holds them.
	var in, out, errOut *os.File
	var inErr, outErr error
	in, ch.stdin, inErr = os.Pipe()
	ch.stdout, out, outErr = os.Pipe()
	ch.stderr, errOut, err = os.Pipe()
	defer closeAll(in, out, errOut)
	if err := errors.Join(inErr, outErr, err); err != nil {
		return err
	}
	ch.server.Stdin, ch.server.Stdout, ch.server.Stderr = in, out, errOut
	ch.server.SysProcAttr.Setpgid, ch.server.SysProcAttr.Pgid = true, ch.keeper.Process.Pid
	return ch.server.Start()
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (ch *child) wait() {
	_ = ch.server.Wait() // fate reads the status
	close(ch.exited)
	deadline := time.Now().Add(drainPatience)
	_ = errors.Join(ch.stdout.SetReadDeadline(deadline), ch.stderr.SetReadDeadline(deadline))
}

// fate says why the child's output ended.
func (ch *child) fate() error {
	if !ch.exitsWithin(drainPatience) {
		return errors.New("its process closed its output")
	}
	return fmt.Errorf("its process ended (%s); the gateway's log has its stderr", ch.server.ProcessState)
}

func (ch *child) exitsWithin(patience time.Duration) bool {
	select {
	case <-ch.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// stop closes stdin first, because some servers only clean up then.
func (ch *child) stop(patience time.Duration) {
	ch.stdin.Close()
	ch.exitsWithin(patience)
	ch.signal(syscall.SIGTERM) // even if it has exited: what it started may not have
	if ch.exitsWithin(termPatience) {
		ch.awaitOutputEnd(termPatience)
	}
	ch.signal(syscall.SIGKILL)
	_ = ch.server.Process.Kill() // in case it has left the group
	<-ch.exited
	ch.readers.Wait()
	ch.kill()
}

// awaitOutputEnd gives the real server behind a wrapper, which TERM ends at once,
// time to clean up. It holds stderr until it has.
func (ch *child) awaitOutputEnd(patience time.Duration) {
	ch.readers.Wait()
	if ch.stderr.SetReadDeadline(time.Now().Add(patience)) == nil {
		_, _ = io.Copy(io.Discard, ch.stderr)
	}
}

func (ch *child) signal(signal syscall.Signal) {
	_ = syscall.Kill(-ch.keeper.Process.Pid, signal) // fails only if the group is empty
}

// kill ends whatever is left of the group and frees what the child held.
func (ch *child) kill() {
	if ch.keeper != nil && ch.keeper.Process != nil {
		ch.signal(syscall.SIGKILL)
		_ = ch.keeper.Wait() // it was killed
	}
	closeAll(ch.stdin, ch.stdout, ch.stderr)
}
