package main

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
)

const codeRunner = repository + "/testdata/peers/.installed/runner/node_modules"

// openFolder is one that any user can reach.
func openFolder(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// ownInstallation is an empty folder, and a copy of the binary that runs there as the tests'
// user or, given a unit's text or "", as an ordinary one. It returns the copy's path too.
func ownInstallation(t *testing.T, unit ...string) (*gateway, installation, string) {
	g := &gateway{t: t, dir: openFolder(t), upstream: upstream{t.TempDir()}}
	t.Cleanup(g.cleanUp)
	copied := filepath.Join(openFolder(t), "toolgate")
	syscall.ForkLock.RLock() // or a parallel test's child holds it open for writing
	err := os.WriteFile(copied, []byte(readFile(t, built(t, binary))), 0o755)
	syscall.ForkLock.RUnlock()
	must(t, err)
	if len(unit) == 0 {
		return g, installation{copied}, copied
	}
	self, err := os.Executable()
	must(t, err)
	must(t, os.Mkdir(g.path("data"), 0o700)) // for the harness's log
	for _, path := range []string{g.dir, g.path("data"), copied, filepath.Dir(copied)} {
		if os.Geteuid() == 0 {
			must(t, os.Chown(path, ordinaryUser, ordinaryUser))
		}
	}
	return g, installation{self, wrapperWord, unit[0], copied}, copied
}

func runShell(c client, script string) string {
	arguments, _ := json.Marshal(map[string]string{"languageId": "shellscript", "code": "exec 2>&1\n" + script + "\nexit 0"})
	return c.call("run-code", string(arguments)).allowed().text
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
	needConfinement(t)
	node := need(t, "node")
	need(t, codeRunner+"/.bin/mcp-server-code-runner")
	modules := filepath.Join(openFolder(t), "node_modules")
	must(t, os.CopyFS(modules, os.DirFS(codeRunner)))
	for name, unit := range map[string][]string{"as the tests' user": nil, "as an ordinary user": {""}, "as the service": {readFile(t, serviceUnit)}} {
		t.Run(name, func(t *testing.T) {
			g, toolgate, copied := ownInstallation(t, unit...)
			g.env = []string{"GATEWAY_SECRET=swordfish"}
			toolgate.run(g, "init", "--", node, modules+"/.bin/mcp-server-code-runner").exits(0)
			g.write(files{"gateway.toml": g.read("gateway.toml") + "[grants.bob]\nupstream = \"server\"\n"})
			toolgate.serve(g)
			bob := strings.Fields(runShell(g.as("bob"), `echo private > "$HOME/notes"; sleep 200 >/dev/null 2>&1 & echo "$HOME $!"`))
			script := fmt.Sprintf("GATEWAY=%d BINARY=%q BOB=%q BOB_PID=%s\n", g.process.Process.Pid, copied, bob[0], bob[1])
			script += `cat policy.json > "$TMPDIR/p" && chmod +x "$TMPDIR/p" && ls . >/dev/null && "$BINARY" version >/dev/null && echo usable` + "\n"
			want, scoped := "usable\n", !strings.Contains(toolgate.run(g, "status", "--json").exits(0).stdout, "limits on signals")
			for attempt := range strings.Lines(forbidden + "\n") {
				if attempt = strings.TrimSpace(attempt); scoped || !strings.HasPrefix(attempt, "kill") {
					script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo 'done: %[1]s'\n", attempt)
				}
			}
			equal(t, "what the script did", runShell(g.as("agent"), script), want)
			equal(t, "bob's notes", runShell(g.as("bob"), `cat "$HOME/notes"`), "private\n")
			contains(t, g.log(), "refused a write", "one of the gateway's own files")
		})
	}
}

func TestTwoGrantsOfOneUserAreKeptApart(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	if _, err := user.Lookup("nobody"); err != nil || os.Geteuid() != 0 {
		t.Skip("needs root, and the user nobody")
	}
	node := need(t, "node")
	need(t, codeRunner+"/.bin/mcp-server-code-runner")
	modules := filepath.Join(openFolder(t), "node_modules")
	must(t, os.CopyFS(modules, os.DirFS(codeRunner)))
	g := serve(t, setup{server: fmt.Sprintf("command = [%q, %q]\nuser = \"nobody\"\nenv.API_TOKEN = \"upstream-token\"", node, modules+"/.bin/mcp-server-code-runner")})
	bob := strings.Fields(runShell(g.as("bob"), `echo private > "$HOME/notes"; sleep 200 >/dev/null 2>&1 & echo "$HOME $! $(id -un)"`))
	equal(t, "the user", bob[2], "nobody")
	seen := runShell(g.as("alice"), fmt.Sprintf("cat %s/notes /proc/%s/environ", bob[0], bob[1]))
	equal(t, "refusals in "+seen, strings.Count(seen, "Permission denied"), 2)
}

func TestAServerThatDiesOfARefusedWritePointsToWrite(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g := serve(t, setup{files: files{"out/.keep": ""}, server: behindShell(t, `echo > out/state || exit 1; exec "$0"`)})
	g.as("alice").call("run", `{}`).failed("refused a write", "`write`")
	contains(t, g.log(), "out/state")
	g.run("check", "--live").exits(1, "`write`", "out/state")
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), "command =", "write = [\"out\"]\ncommand =", 1)})
	eventually(t, "it starts", func() bool { return g.as("alice").call("run", `{}`).ok() })
}

func TestAServerThatIsFillingItsCacheGetsMoreTimeToStart(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g := serve(t, setup{upstream: "start_timeout = \"1s\"\nprotocol = \"" + legacyRevision + `"`,
		server: behindShell(t, `for i in $(seq 15); do echo > "$HOME/$i"; sleep 0.1; done; exec "$0"`)})
	g.as("alice").call("run", `{}`).allowed()
}

func TestCommandsConfineAndLeaveNothing(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g, server := beforeInit(t)
	temp := t.TempDir()
	g.env = []string{"TMPDIR=" + temp}
	g.write(files{"gateway.toml": `data_dir = "state"`, "state/key": "", "other/data/key": ""})
	snooping := func(script string) []string {
		return append(server[:5:5], need(t, "sh"), "-c", `echo > "$HOME/f"; `+script+`; exec "$0"`, server[5], server[6])
	}
	const readsNothing = "cat state/key || cat gateway.toml || cat other/data/key && exit 1"
	initWith(g, snooping("exit 1"), "-c", "failed/gateway.toml").exits(1)
	g.run(append([]string{"scan", "-c", "other/gateway.toml"}, snooping(readsNothing)...)...).exits(0)
	initWith(g, snooping(readsNothing), "-c", "other/gateway.toml").exits(0)
	g.run("check", "--live", "-c", "other/gateway.toml").exits(0)
	g.run("pin", "-c", "other/gateway.toml").exits(0)
	for dir, want := range map[string]int{temp: 0, g.dir: 3, g.path("other/data"): 1} {
		entries, err := os.ReadDir(dir)
		must(t, err)
		equal(t, fmt.Sprint("entries ", entries), len(entries), want)
	}

	g.env = append(g.env, "HOME="+t.TempDir())
	initWith(g, snooping("cat state/key || exit 1"), "--no-confine", "-c", "open/gateway.toml").exits(0)
	contains(t, g.read("open/gateway.toml"), "confine = false")
	g.run("check", "--live", "-c", "open/gateway.toml").exits(0)
}

func TestAGrantsFolderLastsAndIsItsAlone(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g := serve(t, setup{upstream: `env.NOTES = "${grant.dir}/notes"`})
	getenv := func(c client, name string) string {
		return c.call("run", fmt.Sprintf(`{"getenv": %q}`, name)).allowed().text
	}
	folder := filepath.Dir(getenv(g.as("alice"), "NOTES"))
	equal(t, "HOME", getenv(g.as("alice"), "HOME"), folder+"/home")
	equal(t, "TMPDIR", getenv(g.as("alice"), "TMPDIR"), folder+"/tmp")
	lacks(t, getenv(g.as("bob"), "NOTES"), folder)
	must(t, os.WriteFile(folder+"/notes", []byte("kept"), 0o600))
	g.stop()
	g.start()
	equal(t, "the notes after a restart", readFile(t, getenv(g.as("alice"), "NOTES")), "kept")
	g.run("grant", "revoke", "alice").exits(0)
	g.stop()
	equal(t, "the notes after a revocation", readFile(t, folder, "notes"), "kept")
}

func TestAReloadRestartsOnlyAServerThatCouldChangeANewFile(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g := serve(t, setup{upstream: `write = ["work"]`, files: files{"work/bob.json": allowAll, "rules/bob.json": allowAll}})
	original, reloads := g.read("gateway.toml"), 0
	giveBob := func(policy string) {
		g.write(files{"gateway.toml": original + fmt.Sprintf("policy = %q\n", policy)})
		reloads++
		eventually(t, "the gateway has reloaded", func() bool { return strings.Count(g.log(), "reloaded") >= reloads })
	}
	held := background(t, func() answer { return g.as("alice").call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	first := g.upstream.calls()[0].Process
	giveBob("rules/bob.json")
	g.as("alice").call("run", `{}`).allowed()
	equal(t, "the process", g.upstream.calls()[1].Process, first)
	giveBob("work/bob.json")
	held().failed("a file that the gateway now loads")
	eventually(t, "the process has gone", func() bool { return !alive(first) })
	g.as("alice").call("run", `{}`).allowed()
}

func TestServersStartAfterTheBinaryWasReplaced(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g, toolgate, copied := ownInstallation(t)
	_, server := beforeInit(t)
	toolgate.run(g, append([]string{"init"}, server...)...).exits(0)
	g.write(files{"policy.json": allowAll})
	toolgate.serve(g)
	must(t, os.Remove(copied))
	g.as("agent").call("run", `{}`).allowed()
}

func TestWithoutLandlockNothingStartsUnasked(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g, toolgate, _ := ownInstallation(t, "SystemCallFilter=@system-service")
	toolgate.run(g, "init", "--", "true").exits(1, "cannot be confined", "Landlock", "confine = false", "--no-confine")
	for keys, want := range map[string]string{"": "cannot be confined", "confine = false": "exit status 0"} {
		must(t, os.WriteFile(g.path("gateway.toml"), []byte("[upstreams.u]\ncommand = [\"true\"]\n"+keys), fs.ModePerm))
		toolgate.run(g, "scan", "--upstream", "u").exits(1, want)
	}
}

func TestAServerThatLeftItsGroupDoesNotOutliveAKilledGateway(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	need(t, "setsid")
	g := serve(t, inWorkFolder(setup{server: behindShell(t,
		`(setsid sh -c 'trap "" TERM; echo $$ > pid; exec sleep 200' &); until test -s pid; do sleep 0.1; done; exec "$0"`)}))
	g.as("alice").call("run", `{}`).allowed()
	group := strings.TrimSpace(g.read("work/pid"))
	equal(t, "processes", liveMembers(group), 1)
	g.kill()
	eventually(t, "it has gone", func() bool { return liveMembers(group) == 0 })
}

func TestASecretThatWaitsForARestartIsHiddenAlready(t *testing.T) {
	t.Parallel()
	needConfinement(t)
	g := serve(t, setup{files: files{"keys/admin.token": strings.Repeat("a", 40)}})
	held := background(t, func() answer { return g.as("alice").call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	g.write(files{"gateway.toml": g.read("gateway.toml") + "[admin]\ntoken_file = 'keys/admin.token'\n"})
	held().failed("a file that the gateway now loads")
}
