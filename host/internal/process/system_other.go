//go:build !linux

package process

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// Here the keeper and the program share a process group, which is all that can be ended.

// System says what confinement lacks here, or why there is none.
func System() (lacks []string, err error) {
	return nil, errors.New("confinement needs Linux, and this is " + runtime.GOOS)
}

func newRuleset(*Policy, string) (*ruleset, error) {
	_, err := System()
	return nil, err
}

func executable() (string, error)                 { return os.Executable() }
func keeperAttributes(*spec) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
func launcherAttributes() *syscall.SysProcAttr    { return nil }
func prepareKeeper(*spec) error                   { return nil }
func restrictSelf(*spec) error                    { return nil }
func mounts() []mount                             { return nil }
func hasACL(string) bool                          { return false }
func killOrphans(keeper, _ int)                   { _ = syscall.Kill(-keeper, syscall.SIGKILL) }

func signalTree(signal syscall.Signal) (spreading bool) {
	_ = syscall.Kill(0, signal) // the keeper itself is in the group
	return false
}

func awaitLaunch(launcher *os.File, _ *spec) (func(tell func(event)), error) {
	return nil, launchError(launcher)
}
