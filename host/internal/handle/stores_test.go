package handle

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onEachStore gives test a way to make empty stores, and to open each many times, as replicas do.
func onEachStore(t *testing.T, test func(t *testing.T, empty func() (open func() *store.Store))) {
	for _, kind := range []string{"sqlite", "redis"} {
		t.Run(kind, func(t *testing.T) { test(t, stores(t, kind)) })
	}
}

func stores(t testing.TB, kind string) func() func() *store.Store {
	var url string
	if kind == "redis" {
		url = "redis://" + startRedis(t)
	}
	return func() func() *store.Store {
		cfg := &config.Config{DataDir: t.TempDir()}
		if url != "" {
			cfg.Store = &config.Store{URL: url, KeyPrefix: rand.Text() + ":"}
		}
		return func() *store.Store {
			s := must(store.OpenConfigured(cfg))
			t.Cleanup(func() { s.Close() })
			return s
		}
	}
}

func startRedis(t testing.TB) (address string) {
	program, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs redis-server; see .ci/system")
	}
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address = free.Addr().String()
	check(t, free.Close())
	_, port, _ := net.SplitHostPort(address)
	server := exec.Command(program, "--bind", "127.0.0.1", "--save", "", "--dir", t.TempDir(), "--port", port)
	check(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			check(t, conn.Close())
			return address
		}
	}
	t.Fatal("redis-server does not listen")
	return ""
}
