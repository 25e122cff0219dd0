package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func sharedConfig(t *testing.T, url string) *config.Config {
	return &config.Config{DataDir: t.TempDir(), Store: &config.Store{URL: url, KeyPrefix: rand.Text() + ":"}}
}

func openState(t *testing.T, cfg *config.Config) *State {
	state := must(OpenState(cfg))
	t.Cleanup(func() { state.Close() })
	return state
}

func TestRedisRecordsOverTLSWithAPassword(t *testing.T) {
	cert, key := loopbackCertificate(t)
	address := startRedis(t, "--port", "0", "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no",
		"--user", "default", "off", "--user", "gate", "on", ">p@ss", "~toolgate:*", "+@all", "-@dangerous", "--tls-port")
	open := func(password, roots string) (*Store, error) {
		return OpenConfigured(&config.Config{Store: &config.Store{URL: "rediss://gate:" + password + "@" + address + "/1", CAFile: roots, KeyPrefix: "toolgate:"}})
	}
	recordContract(t, func() *Store {
		s := must(open("p%40ss", cert))
		t.Cleanup(func() { s.Close() })
		return s
	})
	_, err := open("p%40ss", "")
	refused(t, err, "certificate")
	_, err = open("mistyped", cert)
	refused(t, err, "WRONGPASS")
	equal(t, strings.Contains(err.Error(), "mistyped"), false)
}

func TestRedisCounters(t *testing.T) {
	s := openState(t, sharedConfig(t, "redis://"+startRedis(t, "--port"))).Records
	open := func(now func() time.Time) *Counters {
		return &Counters{shared: &redisCounters{redis: &redis{client: s.shared.client, prefix: rand.Text()}, room: 2, share: 1, now: now}}
	}
	counterContract(t, maxSharedAmount, open)

	t.Run("minted counters are bounded", func(t *testing.T) {
		var clock fakeClock
		c := open(clock.now)
		mintingIsBounded(t, c, &clock)
	})
	t.Run("the server's clock returns quota, and the key goes", func(t *testing.T) {
		c, one := open(nil), Charge{Key: "a", Window: 50 * time.Millisecond, Max: 1, Amount: 1}
		keys := func() int64 {
			return must(c.shared.send(`return #redis.call('KEYS', ARGV[1])`, nil, []string{c.shared.prefix + "counter:*"}).AsInt64())
		}
		reserve(t, c, one)
		equal(t, keys(), int64(1))
		await(t, "the quota is back", func() bool { return reserve(t, c, one) == nil })
		await(t, "the key has expired", func() bool { return keys() == 0 })
	})
}

func TestALostReplyIsNotAppliedTwice(t *testing.T) {
	proxy := startProxy(t, startRedis(t, "--port"))
	state, one, ctx := openState(t, sharedConfig(t, "redis://"+proxy.address)), perMinute("a", 3, 1), t.Context()
	c := state.Counters
	reserve(t, c, one) // also loads the script, so that the reply which is dropped is a real one
	reserve(t, c, one)

	proxy.dropNext.Store(true)
	last, exceeded, err := c.Reserve(ctx, []Charge{one})
	check(t, err)
	equal(t, exceeded == nil && !proxy.dropNext.Load(), true)
	equal(t, used(t, c, one), int64(3))

	proxy.dropNext.Store(true)
	check(t, c.Refund(ctx, last))
	equal(t, used(t, c, one), int64(2))

	for _, drop := range []bool{false, true} {
		check(t, state.Records.Update(ctx, "s", func(tx Tx) error {
			defer proxy.dropNext.Store(drop)
			return tx.Put("k", append(must(tx.Get("k")), 1))
		}))
	}
	equal(t, must(state.Records.Get(ctx, "s", "k")), []byte{1, 1})
}

func TestASilentServerIsGivenUpOnAndFoundAgain(t *testing.T) {
	proxy := startProxy(t, startRedis(t, "--port"))
	s := openState(t, sharedConfig(t, "redis://"+proxy.address)).Records
	proxy.silent.Store(true)
	_, first := s.Version(context.Background(), "s")
	refused(t, first, proxy.address)
	_, second := s.Get(t.Context(), "s", "k")
	equal(t, errors.Is(second, first), true) // the same error, so no second wait

	proxy.era.Add(1)
	proxy.silent.Store(false)
	await(t, "the store is back", func() bool { return s.Err() == nil })
	equal(t, len(must(s.Secret(t.Context(), "one"))), secretSize)
}

func TestASharedStoreKeepsItsFolderNodeAndFormat(t *testing.T) {
	cfg := sharedConfig(t, "redis://"+startRedis(t, "--port"))
	first := must(OpenState(cfg))
	_, err := OpenState(cfg)
	refused(t, err, "another gateway")
	check(t, first.Close())

	again, other := openState(t, cfg), openState(t, sharedConfig(t, cfg.Store.URL))
	equal(t, again.Node, first.Node)
	equal(t, other.Node == first.Node, false)

	check(t, again.Records.shared.send(`return redis.call('SET', KEYS[1], 99)`, []string{cfg.Store.KeyPrefix + "format"}, nil).Error())
	_, err = OpenConfigured(cfg)
	refused(t, err, "format 99")
}
