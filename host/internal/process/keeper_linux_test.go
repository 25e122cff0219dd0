package process

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestNothingOutlivesTheKeeper(t *testing.T) {
	for name, end := range map[string]func(*Process){
		"closed":           (*Process).Close,
		"the gateway gone": func(p *Process) { p.control.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newSite(t).run("sh", "-c", `trap '' TERM; (setsid sh -c 'echo $$; exec sleep 200' &); sleep 200`)
			stray := number(p.line())
			end(p.Process)
			<-p.finished
			if syscall.Kill(stray, 0) == nil || syscall.Kill(p.pid, 0) == nil {
				t.Error("a process is left")
			}
		})
	}
}

func TestAKilledKeeperTakesItsProgramAlong(t *testing.T) {
	p := newSite(t).run("sh", "-c", `sleep 200 & echo ready; wait`)
	p.line()
	must(t, p.keeper.Process.Kill())
	if _, err := io.ReadAll(p.out); err != nil || p.Status() != "its keeper was killed" {
		t.Error(err, p.Status())
	}
}

func TestStatusAndErrorsAreTheProgramsOwn(t *testing.T) {
	s := newSite(t)
	for _, s.policy = range []*Policy{s.policy, nil} {
		for script, want := range map[string]string{"exit 7": "exit status 7", "kill $$": "signal: terminated", "test ! -e /dev/fd/3 -a ! -e /dev/fd/4 -a ! -e /dev/fd/5": "exit status 0"} {
			if got := s.run("sh", "-c", script).Status(); got != want {
				t.Errorf("%s: got %q", script, got)
			}
		}
		_, err := Start(Command{Path: s.path("absent"), Policy: s.policy, Stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}})
		if err == nil || !strings.Contains(err.Error(), "absent: no such file") {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkStart(b *testing.B) {
	s := newSite(b)
	for name, policy := range map[string]*Policy{"confined": s.policy, "unconfined": nil} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p, err := Start(Command{Path: "/bin/true", Args: []string{"true"}, Policy: policy, Stdio: [3]*os.File{os.Stdin, os.Stdout, os.Stderr}})
				must(b, err)
				<-p.Exited()
				p.Close()
			}
		})
	}
}
