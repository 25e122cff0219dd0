package plugins_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
)

// These tests build guests with the SDK. They are here so that its own folder needs only the standard library.

func startGuest(t *testing.T, name string) instance {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plugin.wasm")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-buildmode=c-shared", "-o", path, "./testdata/"+name)
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOFLAGS=")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	wasm, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return start(t, wazero.NewRuntimeConfigInterpreter(), wasm) // starts sooner than the compiler
}

func (in instance) expect(name, input, want string) {
	in.Helper()
	if got := in.send(name, input); want == "" && got != "" || !strings.Contains(got, want) {
		in.Errorf("%s(%.200s) = %q, want %q", name, input, got, want)
	}
}

func TestPlainRule(t *testing.T) {
	in := startGuest(t, "plain")
	if in.module.ExportedFunction("toolgate_v1_check_result") != nil {
		t.Error("a plugin without a result rule exports check_result")
	}
	in.expect("configure", `{"images":[]}`, `takes no config: config has the unknown key "images"`)
	in.expect("configure", `{}`, "")
	in.expect("check", input(`{"image":"python:3"}`), allowed)
	in.expect("check", input(`{"image":"alpine"}`), `{"decision":"deny","reason":"Use a python image`)
}

func TestResultRule(t *testing.T) {
	in := startGuest(t, "redact")
	in.expect("configure", `{"drop":"_meta"}`, "")
	in.expect("check", input(`{}`), allowed)
	in.expect("check_result", `{"tool":"t","result":{"_meta":{},"content":[]}}`, `{"decision":"allow","result":{"content":[]}}`)
}

func TestUnregisteredRuleFailsTheLoad(t *testing.T) {
	startGuest(t, "norule").expect("configure", `{}`, "call guest.Register from init")
	startGuest(t, "noresultrule").expect("configure", `{}`, "does not call result.Register")
}
