package process

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	keeperName   = "toolgate-keeper"
	launcherName = "toolgate-launcher"

	// orphanDelay comes before TERM, and again before KILL, once the gateway has gone.
	orphanDelay = 2 * time.Second
	// killTimeout bounds the wait for a process that is stuck in the kernel.
	killTimeout = 5 * time.Second
)

// helperEnv keeps the runtime of a keeper small.
var helperEnv = []string{"GOMAXPROCS=1", "GOGC=25"}

// init takes over before the rest of the program is initialised, in any binary
// that links this package. It runs on the main thread, and stays there.
func init() {
	if len(os.Args) != 1 {
		return
	}
	switch os.Args[0] {
	case keeperName:
		keep()
		syscall.Exit(0)
	case launcherName:
		control := os.NewFile(controlFD, "control")
		_, _ = io.WriteString(control, launch(control).Error()) // if the keeper has gone, nobody listens
		syscall.Exit(1)
	}
}

type keeper struct {
	mu     sync.Mutex
	events *gob.Encoder
	empty  chan struct{} // closed when no child is left
}

func (k *keeper) report(e event) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = k.events.Encode(e) // if the gateway has gone, keep sees that too
}

// keep starts the program, and passes signals on until one is KILL or the gateway has gone.
func keep() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // ignoring them would be inherited
	for fd := controlFD; fd < stdioFD+3; fd++ {
		syscall.CloseOnExec(fd)
	}
	control := os.NewFile(controlFD, "control")
	k, orders := &keeper{events: gob.NewEncoder(control), empty: make(chan struct{})}, bufio.NewReader(control)
	var s spec
	if gob.NewDecoder(orders).Decode(&s) != nil {
		return
	}
	if err := k.start(&s); err != nil {
		k.report(event{Error: err.Error()})
	}
	for {
		order, err := orders.ReadByte()
		if err != nil {
			time.Sleep(orphanDelay) // its stdin has ended too, so it may be cleaning up
			signalTree(syscall.SIGTERM)
			time.Sleep(orphanDelay)
		}
		if err != nil || syscall.Signal(order) == syscall.SIGKILL {
			k.killAll()
			return
		}
		signalTree(syscall.Signal(order))
	}
}

func (k *keeper) start(s *spec) error {
	pid, launcher, err := startLauncher(s)
	if err != nil {
		close(k.empty)
		return err
	}
	defer launcher.Close()
	defer func() { go k.reap(pid) }() // after the first report
	if err := gob.NewEncoder(launcher).Encode(s); err != nil {
		return err
	}
	supervise, err := awaitLaunch(launcher, s)
	if err != nil {
		return err
	}
	k.report(event{PID: pid})
	if supervise != nil {
		go supervise(k.report)
	}
	return nil
}

func startLauncher(s *spec) (pid int, control *os.File, err error) {
	self, err := executable()
	if err == nil {
		err = prepareKeeper(s)
	}
	if err != nil {
		return 0, nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return 0, nil, err
	}
	defer theirs.Close()
	files := []uintptr{stdioFD, stdioFD + 1, stdioFD + 2, theirs.Fd()}
	if s.Confined {
		files = append(files, rulesetFD)
		defer syscall.Close(rulesetFD)
	}
	pid, err = syscall.ForkExec(self, []string{launcherName}, &syscall.ProcAttr{Env: helperEnv, Files: files, Sys: launcherAttributes()})
	for fd := stdioFD; fd < stdioFD+3; fd++ {
		syscall.Close(fd)
	}
	return pid, ours, err
}

// launchError reads what a launcher says before it becomes the program: nothing, unless it failed.
func launchError(launcher io.Reader) error {
	text, err := io.ReadAll(launcher)
	if len(text) > 0 {
		return errors.New(string(text))
	}
	return err
}

func (k *keeper) reap(program int) {
	defer close(k.empty)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
		if pid == program {
			k.report(event{Exited: true, Status: status})
		}
	}
}

// killAll repeats, since a process can start another while the first are being killed.
func (k *keeper) killAll() {
	for deadline := time.Now().Add(killTimeout); ; {
		if signalTree(syscall.SIGKILL) {
			deadline = time.Now().Add(killTimeout)
		}
		select {
		case <-k.empty:
			return
		case <-time.After(5 * time.Millisecond):
			if time.Now().After(deadline) {
				return
			}
		}
	}
}

// launch becomes the program, or returns why it could not.
func launch(control *os.File) error {
	syscall.CloseOnExec(controlFD)
	var s spec
	if err := gob.NewDecoder(control).Decode(&s); err != nil {
		return err
	}
	if u := s.User; u != nil {
		if err := errors.Join(syscall.Setgroups(u.Groups), syscall.Setgid(u.GID), syscall.Setuid(u.UID)); err != nil {
			return fmt.Errorf("changing to its user: %w", err)
		}
	}
	if s.Dir != "" {
		if err := os.Chdir(s.Dir); err != nil {
			return err
		}
	}
	if s.Folder != "" {
		for _, name := range []string{homeName, tempName} {
			// This follows no link. The program may have put something else there, and can do without them.
			_ = os.Mkdir(filepath.Join(s.Folder, name), 0o700)
		}
	}
	if err := restrictSelf(&s); err != nil {
		return fmt.Errorf("confining it: %w; to run it unconfined, set confine = false", err)
	}
	return &os.PathError{Op: "exec", Path: s.Path, Err: syscall.Exec(s.Path, s.Args, s.Env)}
}
