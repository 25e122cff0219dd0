package handle

import (
	"crypto/rand"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/store/redistest"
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
		url = "redis://" + redistest.Start(t, "--port")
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
