// Package jwt turns the JWTs of identity providers into grants.
package jwt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

const maxCachedTokens = 4096

var errReloaded = errors.New("the identity provider's settings changed")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", grant.ErrBadToken, fmt.Sprintf(format, args...))
}

// Verifier checks tokens, and keeps a grant for each subject that has a good one.
type Verifier struct {
	log *slog.Logger
	now func() time.Time

	mu        sync.Mutex
	providers map[string]*provider // by issuer
	verified  *simplelru.LRU[[sha256.Size]byte, *pass]
}

// provider is one version of a provider's settings. Its keys and subjects may
// pass to the next.
type provider struct {
	*config.Provider
	keys     *keySource
	subjects map[string]*subject // guarded by Verifier.mu
	warned   time.Time           // when max_subjects was last logged; likewise
}

// New is a Verifier of these providers. It fetches no keys until a token needs them.
func New(providers map[string]*config.Provider, now func() time.Time, log *slog.Logger) *Verifier {
	v := &Verifier{log: log, now: now}
	v.verified, _ = simplelru.NewLRU[[sha256.Size]byte, *pass](maxCachedTokens, nil) // fails only for a size below 1
	v.Configure(providers)
	return v
}

// Configure replaces the providers, and ends the grants that they might no longer give.
func (v *Verifier) Configure(providers map[string]*config.Provider) {
	v.mu.Lock()
	defer v.mu.Unlock()
	previous := v.providers
	v.providers = map[string]*provider{}
	v.verified.Purge()
	for _, settings := range providers {
		p := &provider{Provider: settings, keys: &keySource{trust: settings.Trust, now: v.now, log: v.log}, subjects: map[string]*subject{}}
		if old := previous[p.Issuer]; old != nil && old.Name == p.Name && reflect.DeepEqual(old.Trust, p.Trust) {
			p.succeed(old)
			delete(previous, p.Issuer)
		}
		v.providers[p.Issuer] = p
	}
	for _, old := range previous {
		for _, s := range old.subjects {
			s.end(errReloaded)
		}
	}
}

// succeed keeps a subject if its rule and all before it admit the same claims to the
// same upstream. It gets the policy and labels that its rule gives now.
func (p *provider) succeed(old *provider) {
	if p.JWKSFile == "" { // a file is read again
		p.keys = old.keys
	}
	same := 0
	for same < min(len(p.Rules), len(old.Rules)) && admitSame(p.Rules[same], old.Rules[same]) {
		same++
	}
	p.subjects = old.subjects
	for _, s := range p.subjects {
		if s.rule >= same {
			s.end(errReloaded)
		} else if !reflect.DeepEqual(p.Rules[s.rule], old.Rules[s.rule]) {
			s.remap(p.Rules[s.rule])
		}
	}
}

func admitSame(a, b config.ClaimRule) bool {
	return a.Upstream == b.Upstream && reflect.DeepEqual(a.Claims, b.Claims) && maps.Equal(a.ClaimLabels, b.ClaimLabels)
}

// Close ends every subject's grant.
func (v *Verifier) Close() { v.Configure(nil) }

// Takes reports whether there is a provider, and token has the shape of a JWT.
func (v *Verifier) Takes(token string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.providers) > 0 && strings.Count(token, ".") == 2
}

// Authenticate finds a JWT's grant. An error that is not grant.ErrBadToken means
// that the gateway cannot tell.
func (v *Verifier) Authenticate(ctx context.Context, token string) (*grant.Grant, error) {
	if len(token) > maxTokenLength {
		return nil, refuse("a JWT may have at most %d characters", maxTokenLength)
	}
	digest := sha256.Sum256([]byte(token))
	for {
		p, err := v.passOf(ctx, digest, token)
		if err != nil {
			return nil, err
		}
		if grant, err := v.admit(digest, p); !errors.Is(err, errReloaded) {
			return grant, err
		}
	}
}

// passOf verifies a token again whenever its provider's keys have been fetched again.
func (v *Verifier) passOf(ctx context.Context, digest [sha256.Size]byte, token string) (*pass, error) {
	v.mu.Lock()
	p, _ := v.verified.Get(digest)
	providers := v.providers
	v.mu.Unlock()
	if p != nil {
		if keys, _ := p.provider.keys.current(ctx); keys == p.keys {
			return p, nil
		}
	}
	return verify(ctx, providers, token, v.now())
}

func (v *Verifier) admit(digest [sha256.Size]byte, p *pass) (*grant.Grant, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.providers[p.provider.Issuer] != p.provider {
		return nil, errReloaded
	}
	if !v.now().Before(p.expires) {
		return nil, errExpired
	}
	v.verified.Add(digest, p)
	return v.grantOf(p)
}
