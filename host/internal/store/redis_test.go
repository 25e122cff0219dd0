package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store/redistest"
)

func sharedConfig(t *testing.T, url string) *config.Config {
	return &config.Config{DataDir: t.TempDir(), Store: &config.Store{URL: url, KeyPrefix: rand.Text() + ":"}}
}

func openShared(t *testing.T, cfg *config.Config) *Store {
	s := must(OpenConfigured(cfg))
	t.Cleanup(func() { s.Close() })
	return s
}

func TestRedisRecordsOverTLSWithAPassword(t *testing.T) {
	cert, key := loopbackCertificate(t)
	address := redistest.Start(t, "--port", "0", "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no",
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

func TestALostReplyIsNotAppliedTwice(t *testing.T) {
	proxy := startProxy(t, redistest.Start(t, "--port"))
	s, ctx := openShared(t, sharedConfig(t, "redis://"+proxy.address)), t.Context()
	for _, drop := range []bool{false, true} {
		check(t, s.Update(ctx, "s", func(tx Tx) error {
			defer proxy.dropNext.Store(drop)
			return tx.Put("k", append(must(tx.Get("k")), 1))
		}))
	}
	equal(t, must(s.Get(ctx, "s", "k")), []byte{1, 1})
}

func TestASilentServerIsGivenUpOnAndFoundAgain(t *testing.T) {
	proxy := startProxy(t, redistest.Start(t, "--port"))
	s := openShared(t, sharedConfig(t, "redis://"+proxy.address))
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

func TestANewerSharedStoreIsRefused(t *testing.T) {
	cfg := sharedConfig(t, "redis://"+redistest.Start(t, "--port"))
	check(t, openShared(t, cfg).shared.send(`return redis.call('SET', KEYS[1], 99)`, []string{cfg.Store.KeyPrefix + "format"}, nil).Error())
	_, err := OpenConfigured(cfg)
	refused(t, err, "format 99")
}

// LossyStore is for the tests of what else is sent over a store's connection.
func LossyStore(t *testing.T) (cfg *config.Config, dropNext *atomic.Bool) {
	proxy := startProxy(t, redistest.Start(t, "--port"))
	return sharedConfig(t, "redis://"+proxy.address), &proxy.dropNext
}
