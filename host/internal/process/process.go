// Package process starts programs confined, and ends all that they start.
//
// Start runs this binary again as a keeper, which adopts every descendant and
// outlives the gateway long enough to end them. The keeper runs the binary once
// more as a launcher, which confines itself and then becomes the program.
package process

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"
)

// Command is a program to start.
type Command struct {
	Path string
	Args []string
	Env  []string // each name once
	Dir  string
	User *User // nil for our own

	Folder  string  // its own folder, from MakeFolder; empty for none
	Policy  *Policy // nil to leave it unconfined
	Stdio   [3]*os.File
	Refused func(path string) // hears of the first few writes that Policy refuses
}

// User is an account other than ours.
type User struct {
	UID, GID int
	Groups   []int
}

// spec is what the keeper and the launcher are told.
type spec struct {
	Path, Dir string
	Args, Env []string
	User      *User
	Folder    string
	Barrier   string // a folder above Folder that User cannot enter
	Confined  bool
	Network   bool
	Writable  []string // real paths
	Listable  []fileID // folders that Landlock cannot open without opening a hidden one
}

// event is one report of the keeper's. The first has PID or Error.
type event struct {
	PID     int
	Error   string
	Refused string
	Wrote   bool // in its HOME
	Exited  bool
	Status  syscall.WaitStatus
}

// The descriptors that the keeper and the launcher inherit.
const (
	controlFD = 3
	rulesetFD = 4
	stdioFD   = 5 // and the next two; the keeper's only
)

// Process is a running program with all its descendants.
type Process struct {
	keeper  *exec.Cmd
	control *os.File // the keeper ends everything once this is closed
	pid     int
	granted map[fileID]access // nil if it is not confined

	wrote    atomic.Pointer[time.Time]
	exited   chan struct{}
	status   string
	finished chan struct{} // closed when the keeper has gone
}

// Start returns once the program runs.
func Start(c Command) (*Process, error) {
	s := &spec{Path: c.Path, Dir: c.Dir, Args: c.Args, Env: c.Env, User: c.User, Folder: c.Folder, Barrier: barrier(c.Folder, c.User)}
	p := &Process{exited: make(chan struct{}), finished: make(chan struct{}), status: "its keeper was killed"}
	var rules *os.File
	if c.Policy != nil {
		r, err := newRuleset(c.Policy, c.Folder)
		if err != nil {
			return nil, fmt.Errorf("confining it: %w", err)
		}
		defer r.file.Close()
		rules, p.granted = r.file, r.granted
		s.Confined, s.Network, s.Writable, s.Listable = true, c.Policy.Network, r.writable, r.listable
	}
	if err := p.startKeeper(s, append([]*os.File{rules}, c.Stdio[:]...)); err != nil {
		return nil, fmt.Errorf("starting its keeper: %w", err)
	}
	events := gob.NewDecoder(p.control)
	var first event
	if err := errors.Join(gob.NewEncoder(p.control).Encode(s), events.Decode(&first)); err != nil {
		first.Error = "its keeper ended: " + err.Error()
	}
	p.pid = first.PID
	go p.follow(events, c.Refused)
	if first.Error != "" {
		p.Close()
		return nil, errors.New(first.Error)
	}
	return p, nil
}

func (p *Process) startKeeper(s *spec, files []*os.File) error {
	self, err := executable()
	if err != nil {
		return err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	p.control = ours
	p.keeper = &exec.Cmd{
		Path: self, Args: []string{keeperName}, Env: helperEnv, Dir: "/",
		ExtraFiles: append([]*os.File{theirs}, files...), SysProcAttr: keeperAttributes(s),
	}
	if err = p.keeper.Start(); err != nil {
		ours.Close()
	}
	if err != nil && s.Barrier != "" {
		return unreachable(s, err)
	}
	return err
}

func unreachable(s *spec, err error) error {
	return fmt.Errorf("its user cannot enter %s, which holds its own folder, and no private mount can be made (%w); let others search that folder, or move data_dir", s.Barrier, err)
}

// socketPair's first end does not hold a thread while it waits.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true) // it works either way
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
}

func (p *Process) follow(events *gob.Decoder, refused func(string)) {
	defer close(p.finished)
	running := true
	for {
		var e event
		if events.Decode(&e) != nil {
			break
		}
		switch {
		case e.Wrote:
			p.wrote.Store(new(time.Now()))
		case e.Exited && running:
			running, p.status = false, describe(e.Status)
			close(p.exited)
		case e.Refused != "" && refused != nil:
			refused(e.Refused)
		}
	}
	if p.keeper.Wait() != nil && running && p.pid > 0 {
		killOrphans(p.keeper.Process.Pid, p.pid)
	}
	if running {
		close(p.exited)
	}
}

func describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "signal: " + status.Signal().String()
	}
	return fmt.Sprint("exit status ", status.ExitStatus())
}

// Exited is closed when the program has ended. What it started may still run.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Status says how the program ended, once it has.
func (p *Process) Status() string {
	<-p.exited
	return p.status
}

// WroteWithin reports whether a confined program has lately made files in its HOME, as npx and uvx do while they download.
func (p *Process) WroteWithin(d time.Duration) bool {
	last := p.wrote.Load()
	return last != nil && time.Since(*last) < d
}

// Terminate sends SIGTERM to the program and to all that it started.
func (p *Process) Terminate() { p.signal(syscall.SIGTERM) }

func (p *Process) signal(signal syscall.Signal) {
	_, _ = p.control.Write([]byte{byte(signal)}) // fails only if the keeper has gone
}

// Close kills whatever is left, and waits until it has gone.
func (p *Process) Close() {
	p.signal(syscall.SIGKILL)
	_ = p.keeper.Process.Signal(syscall.SIGCONT) // where signals are not scoped, the program can stop it
	<-p.finished
	p.control.Close()
}
