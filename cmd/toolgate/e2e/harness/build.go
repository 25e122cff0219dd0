package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

// sharedFolder holds the builds and the Wasm compile cache for all packages of this checkout. It outlasts
// a run, because "go build" links nothing when its output is up to date. Deleting it between runs is safe.
var sharedFolder = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	checkout, err := filepath.Abs(Repository)
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, checkout, DetectsRaces()))
	dir := filepath.Join(cache, "toolgate-e2e", fmt.Sprintf("%x", key[:6]))
	return dir, os.MkdirAll(filepath.Join(dir, "wasm"), 0o700)
})

// lock waits until no other test, in any package, holds the named lock.
func lock(name string) (unlock func(), err error) {
	dir, err := sharedFolder()
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, name+".lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

// Binary is the path of toolgate, with the race detector if the tests have it.
var Binary = sync.OnceValues(func() (string, error) {
	// Reading the sources' folders tells the test cache that results depend on them.
	for _, source := range []string{"go.mod", "go.sum", "cmd", "host", "plugins", "policies", "sdk"} {
		if err := filepath.WalkDir(filepath.Join(Repository, source), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	if DetectsRaces() {
		return goBuild("toolgate", nil, "-race", "./cmd/toolgate")
	}
	return goBuild("toolgate", nil, "./cmd/toolgate")
})

// DetectsRaces reports whether the tests were built with -race.
func DetectsRaces() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// OwnRule is the path of testdata/rule, built as the SDK's manual says.
var OwnRule = sync.OnceValues(func() (string, error) {
	return goBuild("rule.wasm", []string{"GOOS=wasip1", "GOARCH=wasm"}, "-buildmode=c-shared", "./cmd/toolgate/e2e/harness/testdata/rule")
})

func goBuild(name string, env []string, args ...string) (string, error) {
	dir, err := sharedFolder()
	if err != nil {
		return "", err
	}
	unlock, err := lock(name)
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, name)
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", path}, args...)...)
	cmd.Dir, cmd.Env = Repository, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return path, nil
}

// Built is the path that a build gives, such as [Binary].
func Built(t testing.TB, build func() (string, error)) string {
	t.Helper()
	path, err := build()
	assert.Must(t, err)
	return path
}
