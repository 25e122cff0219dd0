package limit

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store/redistest"
)

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func sharedConfig(t *testing.T, url string) *config.Config {
	return &config.Config{DataDir: t.TempDir(), Store: &config.Store{URL: url, KeyPrefix: rand.Text() + ":"}}
}

func openState(t *testing.T, cfg *config.Config) *State {
	state := must(OpenState(cfg))
	t.Cleanup(func() { state.Close() })
	return state
}

func TestRedisCounters(t *testing.T) {
	url := "redis://" + redistest.Start(t, "--port")
	open := func(now func() time.Time) Counters {
		return &shared{Redis: openState(t, sharedConfig(t, url)).Records.Redis(), room: 2, share: 1, now: now}
	}
	counterContract(t, maxSharedAmount, open)

	t.Run("minted counters are bounded", func(t *testing.T) {
		var clock fakeClock
		c := open(clock.now)
		mintingIsBounded(t, c, &clock)
	})
	t.Run("the server's clock returns quota, and the key goes", func(t *testing.T) {
		c, one := open(nil).(*shared), Charge{Key: "a", Window: 50 * time.Millisecond, Max: 1, Amount: 1}
		keys := func(pattern string) int64 {
			return must(new(must(c.Run(t.Context(), `return #redis.call('KEYS', ARGV[1])`, nil, []string{c.Prefix + pattern}))).AsInt64())
		}
		before := keys("*")
		must(c.Check(t.Context(), []Charge{one}))
		equal(t, keys("*"), before)
		reserve(t, c, one)
		equal(t, keys("counter:*"), int64(1))
		await(t, "the quota is back", func() bool { return reserve(t, c, one) == nil })
		await(t, "the key has expired", func() bool { return keys("counter:*") == 0 })
	})
}

func TestASharedStoreKeepsItsFolderAndNode(t *testing.T) {
	cfg := sharedConfig(t, "redis://"+redistest.Start(t, "--port"))
	first := must(OpenState(cfg))
	_, err := OpenState(cfg)
	refused(t, err, "another gateway")
	check(t, first.Close())

	again, other := openState(t, cfg), openState(t, sharedConfig(t, cfg.Store.URL))
	equal(t, again.Node, first.Node)
	equal(t, other.Node == first.Node, false)
}
