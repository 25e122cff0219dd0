package main

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// behindShell is the keys of an upstream that is a shell script, in which $0 is a recording upstream.
func behindShell(t *testing.T, script string) string {
	need(t, "sh")
	return strings.Replace(upstream{t.TempDir()}.overStdio(t), "[", fmt.Sprintf(`["sh", "-c", %q, `, script), 1)
}

// inWorkFolder has a server start in the folder "work", where it may write.
func inWorkFolder(s setup) setup {
	s.upstream, s.files = s.upstream+"\ndir = \"work\"", files{"work/.keep": ""}
	if confines() {
		s.upstream += "\nwrite = [\"work\"]"
	}
	return s
}

// liveMembers counts the processes of a group, without the zombies that a container's init may leave.
func liveMembers(group string) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may just have ended
		if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > 2 && fields[0] != "Z" && fields[2] == group {
			n++
		}
	}
	return n
}

func TestStubbornGrandchildrenDoNotOutliveTheGateway(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	for name, end := range map[string]func(*gateway){"stop": (*gateway).stop, "kill -9": (*gateway).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := serve(t, inWorkFolder(setup{upstream: `stop_timeout = "200ms"`,
				server: behindShell(t, `trap '' TERM HUP; cut -d' ' -f5 /proc/$$/stat > group; sh -c 'sleep 200; :' & "$0"; sleep 200`)}))
			g.as("alice").call("run", `{}`).allowed()
			group := strings.TrimSpace(g.read("work/group"))
			equal(t, "the group has the wrapper, the server and more", liveMembers(group) >= 4, true)
			end(g)
			eventually(t, "the group is empty", func() bool { return liveMembers(group) == 0 })
		})
	}
}

func TestStopClosesStdinBeforeItSendsTERM(t *testing.T) {
	t.Parallel()
	g := serve(t, inWorkFolder(setup{upstream: `stop_timeout = "2s"`,
		server: behindShell(t, `trap 'echo TERM >> order; exit' TERM; "$0" && echo stdin >> order; sleep 200 & wait`)}))
	g.as("alice").call("run", `{}`).allowed()
	g.stop()
	equal(t, "the order", g.read("work/order"), "stdin\nTERM\n")
}

func TestGrandchildMayCleanUpAfterItsParentHasLeft(t *testing.T) {
	t.Parallel()
	g := serve(t, inWorkFolder(setup{server: behindShell(t,
		`(trap 'sleep 0.5; echo done > cleaned; exit' TERM; : > ready; sleep 200 & wait) & until test -e ready; do sleep 0.1; done; exec "$0"`)}))
	g.as("alice").call("run", `{}`).allowed()
	g.stop()
	equal(t, "what the grandchild left", g.read("work/cleaned"), "done\n")
}

func TestProcessCapRefusesUntilAChildIdlesOutUnderAnOpenStream(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{upstream: `idle_timeout = "1s"`, tables: "[bounds]\nprocesses = 1"})
	alice, bob := g.as("alice").session(), g.as("bob")
	stream := alice.listen()
	held := background(t, func() answer { return alice.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	bob.call("run", `{}`).failed("bounds.processes")
	g.upstream.release(t)
	held().allowed()
	eventually(t, "there is room", func() bool { return bob.call("run", `{}`).ok() })
	equal(t, "the idle process is left", alive(g.upstream.calls()[0].Process), false)
	g.stop()
	stream()
}

func TestChildThatNeverShakesHandsIsEnded(t *testing.T) {
	t.Parallel()
	g := serve(t, inWorkFolder(setup{upstream: `start_timeout = "500ms"`, server: behindShell(t, `echo $$ > pid; exec sleep 200`)}))
	g.as("alice").call("run", `{}`).failed("sandbox", "start_timeout")
	var pid int
	_, err := fmt.Sscan(g.read("work/pid"), &pid)
	must(t, err)
	equal(t, "the process is left", alive(pid), false)
}

func TestChildRunsInItsDir(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{upstream: `dir = "work"`, files: files{"work/marker": ""}, server: behindShell(t, `test -e marker && exec "$0"`)})
	g.as("alice").call("run", `{}`).allowed()
}

func TestChildRunsAsItsUser(t *testing.T) {
	t.Parallel()
	nobody, err := user.Lookup("nobody")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and the user nobody")
	}
	g := serve(t, setup{upstream: "user = \"nobody\"\ndir = \"/\"", server: behindShell(t, `echo "uid $(id -u), groups $(id -G), $USER." >&2`)})
	g.as("alice").call("run", `{}`).failed("sandbox")
	contains(t, g.log(), fmt.Sprintf("uid %s, groups %s, nobody.", nobody.Uid, nobody.Gid))
}

func TestStderrIsDrainedAndLoggedWithoutSecrets(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{upstream: `env.KEY = "swordfish-42"`,
		server: behindShell(t, `printf 'my key is %s\033[2J\n' "$KEY" >&2; yes flooding-line | head -n 100000 >&2; exec "$0"`)})
	g.as("alice").call("run", `{}`).allowed()
	log := g.log()
	before, _, found := strings.Cut(log, "my key is [redacted]")
	equal(t, "the line is logged", found, true)
	contains(t, before[strings.LastIndex(before, "\n")+1:], "sandbox")
	lacks(t, log, "swordfish", "\033")
	equal(t, "the flood is thinned", strings.Count(log, "flooding-line") < 10000, true)
}
