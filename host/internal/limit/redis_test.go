package limit

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// startRedis runs a server on loopback. The last of args is the option that takes its port.
func startRedis(t *testing.T, args ...string) (address string) {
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
	server := exec.Command(program, slices.Concat([]string{"--bind", "127.0.0.1", "--save", "", "--dir", t.TempDir()}, args, []string{port})...)
	check(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	await(t, "redis-server listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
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
	url := "redis://" + startRedis(t, "--port")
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
	cfg := sharedConfig(t, "redis://"+startRedis(t, "--port"))
	first := must(OpenState(cfg))
	_, err := OpenState(cfg)
	refused(t, err, "another gateway")
	check(t, first.Close())

	again, other := openState(t, cfg), openState(t, sharedConfig(t, cfg.Store.URL))
	equal(t, again.Node, first.Node)
	equal(t, other.Node == first.Node, false)
}
