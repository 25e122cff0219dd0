package upstreams_test

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// behindShell is the keys of an upstream that is a shell script, in which $0 is a recording upstream.
func behindShell(t *testing.T, script string) string {
	harness.Need(t, "sh")
	return strings.Replace(harness.Upstream{Dir: t.TempDir()}.OverStdio(t), "[", fmt.Sprintf(`["sh", "-c", %q, `, script), 1)
}

// inWorkFolder has a server start in the folder "work", where it may write.
func inWorkFolder(s harness.Setup) harness.Setup {
	s.Upstream, s.Files = s.Upstream+"\ndir = \"work\"", harness.Files{"work/.keep": ""}
	if harness.Confines() {
		s.Upstream += "\nwrite = [\"work\"]"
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
	for name, end := range map[string]func(*harness.Gateway){"stop": (*harness.Gateway).Stop, "kill -9": (*harness.Gateway).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Serve(t, inWorkFolder(harness.Setup{Upstream: `stop_timeout = "200ms"`,
				Server: behindShell(t, `trap '' TERM HUP; cut -d' ' -f5 /proc/$$/stat > group; sh -c 'sleep 200; :' & "$0"; sleep 200`)}))
			g.As("alice").Call("run", `{}`).Allowed()
			group := strings.TrimSpace(g.Read("work/group"))
			assert.Equal(t, "the group has the wrapper, the server and more", liveMembers(group) >= 4, true)
			end(g)
			harness.Eventually(t, "the group is empty", func() bool { return liveMembers(group) == 0 })
		})
	}
}

func TestStopClosesStdinBeforeItSendsTERM(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, inWorkFolder(harness.Setup{Upstream: `stop_timeout = "2s"`,
		Server: behindShell(t, `trap 'echo TERM >> order; exit' TERM; "$0" && echo stdin >> order; sleep 200 & wait`)}))
	g.As("alice").Call("run", `{}`).Allowed()
	g.Stop()
	assert.Equal(t, "the order", g.Read("work/order"), "stdin\nTERM\n")
}

func TestGrandchildMayCleanUpAfterItsParentHasLeft(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, inWorkFolder(harness.Setup{Server: behindShell(t,
		`(trap 'sleep 0.5; echo done > cleaned; exit' TERM; : > ready; sleep 200 & wait) & until test -e ready; do sleep 0.1; done; exec "$0"`)}))
	g.As("alice").Call("run", `{}`).Allowed()
	g.Stop()
	assert.Equal(t, "what the grandchild left", g.Read("work/cleaned"), "done\n")
}

func TestProcessCapRefusesUntilAChildIdlesOutUnderAnOpenStream(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Upstream: `idle_timeout = "1s"`, Tables: "[bounds]\nprocesses = 1"})
	alice, bob := g.As("alice").Session(), g.As("bob")
	stream := alice.Listen()
	held := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	bob.Call("run", `{}`).Failed("bounds.processes")
	g.Upstream.Release(t)
	held().Allowed()
	harness.Eventually(t, "there is room", func() bool { return bob.Call("run", `{}`).OK() })
	assert.Equal(t, "the idle process is left", harness.Alive(g.Upstream.Calls()[0].Process), false)
	g.Stop()
	stream()
}

func TestChildThatNeverShakesHandsIsEnded(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, inWorkFolder(harness.Setup{Upstream: `start_timeout = "500ms"`, Server: behindShell(t, `echo $$ > pid; exec sleep 200`)}))
	g.As("alice").Call("run", `{}`).Failed("sandbox", "start_timeout")
	var pid int
	_, err := fmt.Sscan(g.Read("work/pid"), &pid)
	assert.Must(t, err)
	assert.Equal(t, "the process is left", harness.Alive(pid), false)
}

func TestChildRunsInItsDir(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Upstream: `dir = "work"`, Files: harness.Files{"work/marker": ""}, Server: behindShell(t, `test -e marker && exec "$0"`)})
	g.As("alice").Call("run", `{}`).Allowed()
}

func TestChildRunsAsItsUser(t *testing.T) {
	t.Parallel()
	nobody, err := user.Lookup("nobody")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and the user nobody")
	}
	g := harness.Serve(t, harness.Setup{Upstream: "user = \"nobody\"\ndir = \"/\"", Server: behindShell(t, `echo "uid $(id -u), groups $(id -G), $USER." >&2`)})
	g.As("alice").Call("run", `{}`).Failed("sandbox")
	assert.Contains(t, g.Log(), fmt.Sprintf("uid %s, groups %s, nobody.", nobody.Uid, nobody.Gid))
}

func TestStderrIsDrainedAndLoggedWithoutSecrets(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Upstream: `env.KEY = "swordfish-42"`,
		Server: behindShell(t, `printf 'my key is %s\033[2J\n' "$KEY" >&2; yes flooding-line | head -n 100000 >&2; exec "$0"`)})
	g.As("alice").Call("run", `{}`).Allowed()
	log := g.Log()
	before, _, found := strings.Cut(log, "my key is [redacted]")
	assert.Equal(t, "the line is logged", found, true)
	assert.Contains(t, before[strings.LastIndex(before, "\n")+1:], "sandbox")
	assert.Lacks(t, log, "swordfish", "\033")
	assert.Equal(t, "the flood is thinned", strings.Count(log, "flooding-line") < 10000, true)
}
