package commands_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestJourneyFromInitToReplay(t *testing.T) {
	t.Parallel()
	node, server := harness.Need(t, "node"), harness.Need(t, harness.NodePeers+"/node_modules/.bin/mcp-server-filesystem")
	runScripts(t, testscript.Params{Files: []string{"testdata/journey.txtar"}}, "NODE="+node, "SERVER="+server)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, testscript.Params{Dir: "testdata/scripts"})
}

// runScripts gives the scripts toolgate, these variables and the commands below.
func runScripts(t *testing.T, scripts testscript.Params, variables ...string) {
	toolgate := harness.Built(t, harness.Binary)
	scripts.Setup = func(env *testscript.Env) error {
		env.Setenv("PATH", filepath.Dir(toolgate)+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		env.Vars = append(env.Vars, variables...)
		return nil
	}
	scripts.Cmds = map[string]func(*testscript.TestScript, bool, []string){
		"exits": scriptExits, "retry": scriptRetry, "replace": scriptReplace, "capture": scriptCapture, "unescape": scriptUnescape,
	}
	testscript.Run(t, scripts)
}

// scriptExits is "exits STATUS PROGRAM ARGUMENT…": exec, which must fail with that status.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

// scriptUnescape is "unescape FILE": \r and \uFEFF become the characters, which an editor would hide or drop.
func scriptUnescape(ts *testscript.TestScript, _ bool, args []string) {
	text := strings.NewReplacer(`\r`, "\r", `\uFEFF`, "\uFEFF").Replace(ts.ReadFile(args[0]))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// scriptRetry is "retry PROGRAM ARGUMENT…": exec, until it succeeds.
func scriptRetry(ts *testscript.TestScript, _ bool, args []string) {
	for start := time.Now(); ts.Exec(args[0], args[1:]...) != nil; time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > harness.Patience {
			ts.Fatalf("it never succeeded")
		}
	}
}

// scriptReplace is "replace FILE OLD NEW": an edit in place.
func scriptReplace(ts *testscript.TestScript, _ bool, args []string) {
	before, after, found := strings.Cut(ts.ReadFile(args[0]), args[1])
	if !found {
		ts.Fatalf("%s lacks %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(before+args[2]+after), 0o600))
}

// scriptCapture is "capture VARIABLE PATTERN": the pattern's first group in the last stdout.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("stdout has no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}
