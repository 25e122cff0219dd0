package main

// These tests use the built binary as people and agents do. The harness_*
// files hold what they share: a gateway, a client and a recording upstream.

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	repository = "../.."
	// patience bounds every wait. Only a failing test uses it up.
	patience = 90 * time.Second
)

// scratch holds what one run's tests share: builds and the Wasm compile cache.
var scratch string

func TestMain(m *testing.M) {
	if dir := os.Getenv(upstreamVariable); dir != "" {
		upstream{dir}.serveStdio()
		return
	}
	var err error
	if scratch, err = os.MkdirTemp("", "toolgate-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// binary is the path of toolgate, with the race detector if the tests have it.
var binary = sync.OnceValues(func() (string, error) {
	// Reading the folders tells the test cache that results depend on them.
	for _, dir := range []string{"host", "plugins", "sdk", "cmd"} {
		if err := filepath.WalkDir(filepath.Join(repository, dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	if detectsRaces() {
		return goBuild("toolgate", nil, "-race", ".")
	}
	return goBuild("toolgate", nil, ".")
})

func detectsRaces() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// ownRule is the path of testdata/rule, built as the SDK's manual says.
var ownRule = sync.OnceValues(func() (string, error) {
	return goBuild("rule.wasm", []string{"GOOS=wasip1", "GOARCH=wasm"}, "-buildmode=c-shared", "./testdata/rule")
})

func goBuild(name string, env []string, args ...string) (string, error) {
	path := filepath.Join(scratch, name)
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, args...)...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return path, nil
}

func built(t testing.TB, build func() (string, error)) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
}

// need returns the absolute path of a program, given by name or path. Without
// it the test is skipped, except in CI.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI lacks a program: %v", err)
	} else if err != nil {
		t.Skipf("needs %s; see .ci/run", program)
	}
	path, err = filepath.Abs(path)
	must(t, err)
	return path
}

// eventually polls until the condition holds.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// background starts work and returns a function that waits for its result.
func background[T any](t testing.TB, work func() T) (wait func() T) {
	var result T
	var running sync.WaitGroup
	running.Go(func() { result = work() })
	t.Cleanup(running.Wait)
	return func() T { running.Wait(); return result }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}

func lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%.2000s", part, text)
		}
	}
}

func readFile(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}
