package upstreams_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const codeRunner = harness.Repository + "/testdata/peers/.installed/runner/node_modules"

// openFolder is one that any user can reach.
func openFolder(t *testing.T) string {
	dir := t.TempDir()
	assert.Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	assert.Must(t, os.Chmod(dir, 0o755))
	return dir
}

// ownInstallation is an empty folder, and a copy of the binary that runs there as the tests'
// user or, given a unit's text or "", as an ordinary one. It returns the copy's path too.
func ownInstallation(t *testing.T, unit ...string) (*harness.Gateway, harness.Installation, string) {
	g := &harness.Gateway{T: t, Dir: openFolder(t), Upstream: harness.Upstream{Dir: t.TempDir()}}
	t.Cleanup(g.CleanUp)
	copied := filepath.Join(openFolder(t), "toolgate")
	syscall.ForkLock.RLock() // or a parallel test's child holds it open for writing
	err := os.WriteFile(copied, []byte(harness.ReadFile(t, harness.Built(t, harness.Binary))), 0o755)
	syscall.ForkLock.RUnlock()
	assert.Must(t, err)
	if len(unit) == 0 {
		return g, harness.Installation{copied}, copied
	}
	self, err := os.Executable()
	assert.Must(t, err)
	assert.Must(t, os.Mkdir(g.Path("data"), 0o700)) // for the harness's log
	for _, path := range []string{g.Dir, g.Path("data"), copied, filepath.Dir(copied)} {
		if os.Geteuid() == 0 {
			assert.Must(t, os.Chown(path, ordinaryUser, ordinaryUser))
		}
	}
	return g, harness.Installation{self, wrapperWord, unit[0], copied}, copied
}

func runShell(c harness.Client, script string) string {
	arguments, _ := json.Marshal(map[string]string{"languageId": "shellscript", "code": "exec 2>&1\n" + script + "\nexit 0"})
	return c.Call("run-code", string(arguments)).Allowed().Text
}

// forbidden has a line for each thing that the contract forbids.
const forbidden = `cat data/agent.token
cat data/ca.key
cat data/audit.key
ls data
cat gateway.toml
cat "$BOB/notes"
ls "$BOB"
cat /proc/$GATEWAY/environ
cat /proc/$BOB_PID/environ
: < /proc/$GATEWAY/mem
: < /proc/$BOB_PID/mem
ln data/agent.token "$HOME/token"
echo >> policy.json
echo >> gateway.toml
cp policy.json "$HOME/p" && mv -f "$HOME/p" policy.json
rm -f policy.json
chmod 000 policy.json
chmod 000 data
touch policy.json
mv data elsewhere
rm -f "$BINARY"
chmod 000 "$BINARY"
"$BINARY" grant create intruder --upstream server
"$BINARY" grant revoke bob
kill -CONT $GATEWAY
kill -CONT $BOB_PID
renice -n 19 -p $GATEWAY
echo > "$(dirname "$BINARY")/new"`

func TestTheRealCodeRunnerCanDoNothingThatIsForbidden(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	node := harness.Need(t, "node")
	harness.Need(t, codeRunner+"/.bin/mcp-server-code-runner")
	modules := filepath.Join(openFolder(t), "node_modules")
	assert.Must(t, os.CopyFS(modules, os.DirFS(codeRunner)))
	for name, unit := range map[string][]string{"as the tests' user": nil, "as an ordinary user": {""}, "as the service": {harness.ReadFile(t, serviceUnit)}} {
		t.Run(name, func(t *testing.T) {
			g, toolgate, copied := ownInstallation(t, unit...)
			g.Env = []string{"GATEWAY_SECRET=swordfish"}
			toolgate.Run(g, "init", "--", node, modules+"/.bin/mcp-server-code-runner").Exits(0)
			g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + "[grants.bob]\nupstream = \"server\"\n"})
			toolgate.Serve(g)
			bob := strings.Fields(runShell(g.As("bob"), `echo private > "$HOME/notes"; sleep 200 >/dev/null 2>&1 & echo "$HOME $!"`))
			script := fmt.Sprintf("GATEWAY=%d BINARY=%q BOB=%q BOB_PID=%s\n", g.Process.Process.Pid, copied, bob[0], bob[1])
			script += `cat policy.json > "$TMPDIR/p" && chmod +x "$TMPDIR/p" && ls . >/dev/null && "$BINARY" version >/dev/null && echo usable` + "\n"
			want, scoped := "usable\n", !strings.Contains(toolgate.Run(g, "status", "--json").Exits(0).Stdout, "limits on signals")
			for attempt := range strings.Lines(forbidden + "\n") {
				if attempt = strings.TrimSpace(attempt); scoped || !strings.HasPrefix(attempt, "kill") {
					script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo 'done: %[1]s'\n", attempt)
				}
			}
			assert.Equal(t, "what the script did", runShell(g.As("agent"), script), want)
			assert.Equal(t, "bob's notes", runShell(g.As("bob"), `cat "$HOME/notes"`), "private\n")
			assert.Contains(t, g.Log(), "refused a write", "one of the gateway's own files")
		})
	}
}

func TestTwoGrantsOfOneUserAreKeptApart(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	if _, err := user.Lookup("nobody"); err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and the user nobody")
	}
	node := harness.Need(t, "node")
	harness.Need(t, codeRunner+"/.bin/mcp-server-code-runner")
	modules := filepath.Join(openFolder(t), "node_modules")
	assert.Must(t, os.CopyFS(modules, os.DirFS(codeRunner)))
	g := harness.Serve(t, harness.Setup{Server: fmt.Sprintf("command = [%q, %q]\nuser = \"nobody\"\nenv.API_TOKEN = \"upstream-token\"", node, modules+"/.bin/mcp-server-code-runner")})
	bob := strings.Fields(runShell(g.As("bob"), `echo private > "$HOME/notes"; sleep 200 >/dev/null 2>&1 & echo "$HOME $! $(id -un)"`))
	assert.Equal(t, "the user", bob[2], "nobody")
	seen := runShell(g.As("alice"), fmt.Sprintf("cat %s/notes /proc/%s/environ", bob[0], bob[1]))
	assert.Equal(t, "refusals in "+seen, strings.Count(seen, "Permission denied"), 2)
}

func TestAServerThatDiesOfARefusedWritePointsToWrite(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g := harness.Serve(t, harness.Setup{Files: harness.Files{"out/.keep": ""}, Server: behindShell(t, `echo > out/state || exit 1; exec "$0"`)})
	g.As("alice").Call("run", `{}`).Failed("refused a write", "`write`")
	assert.Contains(t, g.Log(), "out/state")
	g.Run("check", "--live").Exits(1, "`write`", "out/state")
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), "command =", "write = [\"out\"]\ncommand =", 1)})
	harness.Eventually(t, "it starts", func() bool { return g.As("alice").Call("run", `{}`).OK() })
}

func TestAServerThatIsFillingItsCacheGetsMoreTimeToStart(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g := harness.Serve(t, harness.Setup{Upstream: "start_timeout = \"1s\"\nprotocol = \"" + harness.LegacyRevision + `"`,
		Server: behindShell(t, `for i in $(seq 15); do echo > "$HOME/$i"; sleep 0.1; done; exec "$0"`)})
	g.As("alice").Call("run", `{}`).Allowed()
}

func TestCommandsConfineAndLeaveNothing(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g, server := harness.BeforeInit(t)
	temp := t.TempDir()
	g.Env = []string{"TMPDIR=" + temp}
	g.Write(harness.Files{"gateway.toml": `data_dir = "state"`, "state/key": "", "other/data/key": ""})
	snooping := func(script string) []string {
		return append(server[:5:5], harness.Need(t, "sh"), "-c", `echo > "$HOME/f"; `+script+`; exec "$0"`, server[5], server[6])
	}
	const readsNothing = "cat state/key || cat gateway.toml || cat other/data/key && exit 1"
	harness.InitWith(g, snooping("exit 1"), "-c", "failed/gateway.toml").Exits(1)
	g.Run(append([]string{"scan", "-c", "other/gateway.toml"}, snooping(readsNothing)...)...).Exits(0)
	harness.InitWith(g, snooping(readsNothing), "-c", "other/gateway.toml").Exits(0)
	g.Run("check", "--live", "-c", "other/gateway.toml").Exits(0)
	g.Run("pin", "-c", "other/gateway.toml").Exits(0)
	for dir, want := range map[string]int{temp: 0, g.Dir: 3, g.Path("other/data"): 1} {
		entries, err := os.ReadDir(dir)
		assert.Must(t, err)
		assert.Equal(t, fmt.Sprint("entries ", entries), len(entries), want)
	}

	g.Env = append(g.Env, "HOME="+t.TempDir())
	harness.InitWith(g, snooping("cat state/key || exit 1"), "--no-confine", "-c", "open/gateway.toml").Exits(0)
	assert.Contains(t, g.Read("open/gateway.toml"), "confine = false")
	g.Run("check", "--live", "-c", "open/gateway.toml").Exits(0)
}

func TestAGrantsFolderLastsAndIsItsAlone(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g := harness.Serve(t, harness.Setup{Upstream: `env.NOTES = "${grant.dir}/notes"`})
	getenv := func(c harness.Client, name string) string {
		return c.Call("run", fmt.Sprintf(`{"getenv": %q}`, name)).Allowed().Text
	}
	folder := filepath.Dir(getenv(g.As("alice"), "NOTES"))
	assert.Equal(t, "HOME", getenv(g.As("alice"), "HOME"), folder+"/home")
	assert.Equal(t, "TMPDIR", getenv(g.As("alice"), "TMPDIR"), folder+"/tmp")
	assert.Lacks(t, getenv(g.As("bob"), "NOTES"), folder)
	assert.Must(t, os.WriteFile(folder+"/notes", []byte("kept"), 0o600))
	g.Stop()
	g.Start()
	assert.Equal(t, "the notes after a restart", harness.ReadFile(t, getenv(g.As("alice"), "NOTES")), "kept")
	g.Run("grant", "revoke", "alice").Exits(0)
	g.Stop()
	assert.Equal(t, "the notes after a revocation", harness.ReadFile(t, folder, "notes"), "kept")
}

func TestAReloadRestartsOnlyAServerThatCouldChangeANewFile(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g := harness.Serve(t, harness.Setup{Upstream: `write = ["work"]`, Files: harness.Files{"work/bob.json": harness.AllowAll, "rules/bob.json": harness.AllowAll}})
	original, reloads := g.Read("gateway.toml"), 0
	giveBob := func(policy string) {
		g.Write(harness.Files{"gateway.toml": original + fmt.Sprintf("policy = %q\n", policy)})
		reloads++
		harness.Eventually(t, "the gateway has reloaded", func() bool { return strings.Count(g.Log(), "reloaded") >= reloads })
	}
	held := harness.Background(t, func() harness.Answer { return g.As("alice").Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	first := g.Upstream.Calls()[0].Process
	giveBob("rules/bob.json")
	g.As("alice").Call("run", `{}`).Allowed()
	assert.Equal(t, "the process", g.Upstream.Calls()[1].Process, first)
	giveBob("work/bob.json")
	held().Failed("a file that the gateway now loads")
	harness.Eventually(t, "the process has gone", func() bool { return !harness.Alive(first) })
	g.As("alice").Call("run", `{}`).Allowed()
}

func TestServersStartAfterTheBinaryWasReplaced(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g, toolgate, copied := ownInstallation(t)
	_, server := harness.BeforeInit(t)
	toolgate.Run(g, append([]string{"init"}, server...)...).Exits(0)
	g.Write(harness.Files{"policy.json": harness.AllowAll})
	toolgate.Serve(g)
	assert.Must(t, os.Remove(copied))
	g.As("agent").Call("run", `{}`).Allowed()
}

func TestWithoutLandlockNothingStartsUnasked(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g, toolgate, _ := ownInstallation(t, "SystemCallFilter=@system-service")
	toolgate.Run(g, "init", "--", "true").Exits(1, "cannot be confined", "Landlock", "confine = false", "--no-confine")
	for keys, want := range map[string]string{"": "cannot be confined", "confine = false": "exit status 0"} {
		assert.Must(t, os.WriteFile(g.Path("gateway.toml"), []byte("[upstreams.u]\ncommand = [\"true\"]\n"+keys), fs.ModePerm))
		toolgate.Run(g, "scan", "--upstream", "u").Exits(1, want)
	}
}

func TestAServerThatLeftItsGroupDoesNotOutliveAKilledGateway(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	harness.Need(t, "setsid")
	g := harness.Serve(t, inWorkFolder(harness.Setup{Server: behindShell(t,
		`(setsid sh -c 'trap "" TERM; echo $$ > pid; exec sleep 200' &); until test -s pid; do sleep 0.1; done; exec "$0"`)}))
	g.As("alice").Call("run", `{}`).Allowed()
	group := strings.TrimSpace(g.Read("work/pid"))
	assert.Equal(t, "processes", liveMembers(group), 1)
	g.Kill()
	harness.Eventually(t, "it has gone", func() bool { return liveMembers(group) == 0 })
}

func TestASecretThatWaitsForARestartIsHiddenAlready(t *testing.T) {
	t.Parallel()
	harness.NeedConfinement(t)
	g := harness.Serve(t, harness.Setup{Files: harness.Files{"keys/admin.token": strings.Repeat("a", 40)}})
	held := harness.Background(t, func() harness.Answer { return g.As("alice").Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + "[admin]\ntoken_file = 'keys/admin.token'\n"})
	held().Failed("a file that the gateway now loads")
}
