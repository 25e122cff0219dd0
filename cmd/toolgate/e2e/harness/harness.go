// Package harness lets a test use the built toolgate as people and agents do. It has a gateway
// in a folder of its own, a raw client, and upstreams that record what reaches them.
//
// A package that uses it must call [Main] from its TestMain.
package harness

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const (
	// Repository is the checkout's root, as seen from a package in e2e.
	Repository = "../../../.."
	NodePeers  = Repository + "/testdata/peers/node"
	// Patience bounds every wait. Only a failing test uses it up. Under the race detector,
	// beside other tests, compiling the bundled plugins takes more than a minute.
	Patience = 4 * time.Minute
)

// Main runs a package's tests, or is the stdio upstream if a gateway started the test binary as one.
func Main(m *testing.M) {
	if revision, dir, ok := strings.Cut(os.Getenv(eraVariable), " "); ok {
		(&eraServer{log: Upstream{dir}, revision: revision}).serveStdio()
		return
	}
	if dir := os.Getenv(UpstreamVariable); dir != "" {
		Upstream{dir}.serveStdio()
		return
	}
	// The tests mostly wait, so more of them can overlap than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run()
}

// Need returns the absolute path of a program, given by name or path. Without
// it the test is skipped, except in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI lacks a program: %v", err)
	} else if err != nil {
		t.Skipf("needs %s; see .ci/run", program)
	}
	path, err = filepath.Abs(path)
	assert.Must(t, err)
	return path
}

// Eventually polls until the condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Background starts work and returns a function that waits for its result.
func Background[T any](t testing.TB, work func() T) (wait func() T) {
	var result T
	var running sync.WaitGroup
	running.Go(func() { result = work() })
	t.Cleanup(running.Wait)
	return func() T { running.Wait(); return result }
}

func ReadFile(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	assert.Must(t, err)
	return string(data)
}
