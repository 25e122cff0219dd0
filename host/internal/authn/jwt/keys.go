package jwt

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	keysFresh   = 5 * time.Minute
	keysUsable  = time.Hour       // while the provider cannot be reached
	fetchAtMost = 5 * time.Second // between the end of one fetch and the next
)

var (
	errNoKeys       = errors.New("the token cannot be checked, because its identity provider's keys cannot be fetched")
	errBadSignature = refuse("its signature is not by a key of its issuer")
)

// keySet is the result of one fetch.
type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
}

func (s *keySet) names(id string) bool {
	return id != "" && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

func (s *keySet) verifies(signed *jose.JSONWebSignature) bool {
	header := signed.Signatures[0].Header
	return slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool {
		if header.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			return false
		}
		_, err := signed.Verify(key.Key)
		return err == nil
	})
}

// keySource keeps one provider's keys, and runs at most one fetch at a time.
type keySource struct {
	trust config.Trust
	now   func() time.Time
	log   *slog.Logger

	mu       sync.Mutex
	set      *keySet
	tried    time.Time
	failed   bool
	fetching chan struct{} // closed when the fetch ends; nil if none runs
}

// verify returns the set that has the signature's key.
func (k *keySource) verify(ctx context.Context, signed *jose.JSONWebSignature) (*keySet, error) {
	set, err := k.current(ctx)
	switch {
	case err != nil:
		return nil, err
	case set.verifies(signed):
		return set, nil
	case set.names(signed.Signatures[0].Header.KeyID):
		return nil, errBadSignature
	}
	switch next, ok := k.refresh(ctx); {
	case !ok:
		return nil, errNoKeys
	case next != set && next.verifies(signed):
		return next, nil
	}
	return nil, errBadSignature
}

// current waits for fresh keys, unless the provider is known to be away and the
// old ones may still be used.
func (k *keySource) current(ctx context.Context) (*keySet, error) {
	k.mu.Lock()
	set, failed := k.set, k.failed
	k.mu.Unlock()
	switch {
	case k.within(set, keysFresh):
		return set, nil
	case failed && k.within(set, keysUsable):
		k.startFetch()
		return set, nil
	}
	if set, _ = k.refresh(ctx); ctx.Err() != nil || !k.within(set, keysUsable) {
		return nil, errNoKeys
	}
	return set, nil
}

func (k *keySource) within(set *keySet, age time.Duration) bool {
	return set != nil && k.now().Sub(set.fetched) < age
}

// refresh reports whether the latest fetch worked.
func (k *keySource) refresh(ctx context.Context) (*keySet, bool) {
	if done := k.startFetch(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.set, !k.failed && ctx.Err() == nil
}

// startFetch is nil if it is too soon for another.
func (k *keySource) startFetch() <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fetching == nil && k.now().Sub(k.tried) >= fetchAtMost {
		k.fetching = make(chan struct{})
		go k.fetch()
	}
	return k.fetching
}

func (k *keySource) fetch() {
	keys, err := loadKeys(k.trust)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tried = k.now()
	if errors.Is(err, errNoUsableKey) { // not an outage: the provider has withdrawn its keys
		if k.set == nil || len(k.set.keys) > 0 {
			k.log.Error("an identity provider's tokens are all refused", "issuer", k.trust.Issuer, "error", err)
		}
		err = nil
	}
	if err == nil {
		k.set = &keySet{keys, k.tried}
	} else if !k.failed {
		k.log.Error("cannot fetch an identity provider's keys", "issuer", k.trust.Issuer, "error", err)
	}
	k.failed = err != nil
	close(k.fetching)
	k.fetching = nil
}
