// Package redistest runs a real Redis for the tests of the packages that use one.
package redistest

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

// Start runs a server on loopback until the test ends. The last of args is the option that takes its port.
func Start(t testing.TB, args ...string) (address string) {
	t.Helper()
	program, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs redis-server; see .ci/system")
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(err)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	address = free.Addr().String()
	check(free.Close())
	_, port, _ := net.SplitHostPort(address)
	server := exec.Command(program, slices.Concat([]string{"--bind", "127.0.0.1", "--save", "", "--dir", t.TempDir()}, args, []string{port})...)
	check(server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			check(conn.Close())
			return address
		}
	}
	t.Fatal("redis-server does not listen")
	return ""
}
