package commands_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestJourneyFromInitToReplay(t *testing.T) {
	t.Parallel()
	node, server := harness.Need(t, "node"), harness.Need(t, harness.NodePeers+"/node_modules/.bin/mcp-server-filesystem")
	toolgate := harness.Built(t, harness.Binary)
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/journey.txtar"},
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(toolgate)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("NODE", node)
			env.Setenv("SERVER", server)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"retry": scriptRetry, "replace": scriptReplace, "capture": scriptCapture},
	})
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
