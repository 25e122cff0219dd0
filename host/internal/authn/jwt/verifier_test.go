package jwt

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

const rules = `
[[identity.corp.rules]]
claims = { "realm.roles" = ["admin", "root"], scope = "write" }
upstream = "u"
policy = "builtin:admin"
claim_labels = { team = "dept" }
[[identity.corp.rules]]
claims = { groups = "agents" }
upstream = "u"
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

func setOf(key jose.JSONWebKey) string {
	return `{"keys": [{"kty": "future"}, ` + string(must(json.Marshal(key.Public()))) + `]}`
}

func parse(issuer, rest string) (*config.Config, error) {
	return config.Parse("gateway.toml", fmt.Appendf(nil, "[upstreams.u]\nbuiltin = 'practice'\n[identity.corp]\nissuer = %q\naudience = 'gw'\n%s", issuer, rest))
}

// world is a Verifier, its provider and its clock.
type world struct {
	*Verifier
	t                *testing.T
	issuer           string
	key              jose.JSONWebKey
	served           atomic.Value // the key set; empty for an outage
	fetches, skipped atomic.Int64
}

func start(t *testing.T, issuer, settings string) *world {
	w := &world{t: t, issuer: issuer, key: newKey("one")}
	now := func() time.Time { return time.Now().Add(time.Duration(w.skipped.Load())) }
	w.Verifier = New(must(parse(issuer, settings)).Identity, now, slog.New(slog.DiscardHandler))
	t.Cleanup(w.Close)
	return w
}

func online(t *testing.T, settings string) (w *world) {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/.well-known/openid-configuration" {
			fmt.Fprintf(out, `{"issuer": %q, "jwks_uri": %q}`, w.issuer, w.issuer+"/keys")
			return
		}
		w.fetches.Add(1)
		if w.served.Load() == "" {
			out.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(out, w.served.Load())
	}))
	t.Cleanup(server.Close)
	w = start(t, server.URL, settings)
	w.served.Store(setOf(w.key))
	return w
}

func (w *world) sign(algorithm jose.SignatureAlgorithm, key any, changes claims) string {
	all := map[string]any{"iss": w.issuer, "aud": []string{"other", "gw"}, "sub": "ann", "exp": w.now().Add(3 * time.Hour).Unix(), "groups": []string{"x", "agents"}}
	maps.Copy(all, changes)
	return must(jwt.Signed(must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))).Claims(all).Serialize())
}

func (w *world) token(changes claims) string { return w.sign(jose.ES256, w.key, changes) }

func (w *world) admits(token string) *grant.Grant {
	w.t.Helper()
	grant, err := w.Authenticate(w.t.Context(), token)
	if err != nil {
		w.t.Fatal(err)
	}
	return grant
}

func (w *world) fails(token string, badToken bool, reason string) {
	w.t.Helper()
	if _, err := w.Authenticate(w.t.Context(), token); err == nil || errors.Is(err, grant.ErrBadToken) != badToken || !strings.Contains(err.Error(), reason) {
		w.t.Errorf("got %v, want %q (the token's fault: %v)", err, reason, badToken)
	}
}

func TestBadTokensAreRefused(t *testing.T) {
	w := online(t, rules)
	for reason, changes := range map[string]claims{
		"issuer": {"iss": w.issuer + "/"}, "audience": {"aud": "other"}, "no expiry": {"exp": nil}, "malformed": {"exp": "soon"},
		"expired": {"exp": time.Now().Unix() - 40}, "not valid yet": {"nbf": time.Now().Unix() + 60},
		"subject": {"sub": "a\nb"}, "no rule": {"groups": "agent"}, "at most": {"pad": strings.Repeat("x", maxTokenLength)},
		`"dept"`: {"realm": claims{"roles": "root"}, "scope": "write"},
	} {
		w.fails(w.token(changes), true, reason)
	}
	w.fails(w.sign(jose.HS256, []byte(setOf(w.key)), nil), true, "asymmetric")
	w.fails("eyJhbGciOiJub25lIn0."+strings.Split(w.token(nil), ".")[1]+".", true, "asymmetric")
	w.fails(w.sign(jose.ES384, must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), nil), true, "ES384")
	w.fails(w.sign(jose.ES256, newKey("one"), nil), true, "signature")
	w.admits(w.token(claims{"exp": time.Now().Unix() - 5, "nbf": time.Now().Unix() + 5}))
}

func TestKeysRotateAndOutlastAnOutage(t *testing.T) {
	w := online(t, rules)
	old := w.token(nil)
	w.admits(old)
	w.key = newKey("two")
	w.served.Store(setOf(w.key))
	w.skipped.Add(int64(fetchAtMost))
	for i := range 20 {
		w.fails(w.sign(jose.ES256, newKey(fmt.Sprint(i)), nil), true, "signature")
	}
	if n := w.fetches.Load(); n != 2 {
		t.Errorf("%d fetches, want 2", n)
	}
	w.fails(old, true, "signature")
	w.served.Store("")
	w.skipped.Add(int64(keysFresh))
	token := w.token(nil)
	w.admits(token)
	w.fails(w.sign(jose.ES256, newKey("three"), nil), false, "cannot be fetched")
	w.skipped.Add(int64(keysUsable))
	w.fails(token, false, "cannot be fetched")
	w.served.Store(setOf(w.key) + strings.Repeat(" ", maxDocumentSize))
	w.skipped.Add(int64(fetchAtMost))
	w.fails(token, false, "cannot be fetched")
	w.served.Store(setOf(w.key))
	w.skipped.Add(int64(fetchAtMost))
	w.admits(token)
}

func TestTheNewestTokenDecidesTheMapping(t *testing.T) {
	w := online(t, rules)
	plain := w.token(claims{"iat": time.Now().Unix() - 9})
	before := w.admits(plain)
	after := w.admits(w.token(claims{"iat": time.Now().Unix(), "realm": claims{"roles": []string{"root"}}, "scope": "read write", "dept": "ops"}))
	if after.ID != before.ID || after.Name != "corp:ann" || after.Policy != "builtin:admin" || after.Labels["team"] != "ops" || before.Context().Err() == nil {
		t.Errorf("%+v followed %+v", after, before)
	}
	w.fails(plain, true, "get a new token")
}

func TestAReloadEndsOnlyWhatItChanges(t *testing.T) {
	w := online(t, rules)
	token := w.token(nil)
	grant := w.admits(token)
	w.Configure(must(parse(w.issuer, rules+"[[identity.corp.rules]]\nclaims = {}\nupstream = 'u'")).Identity)
	if w.admits(token) != grant || grant.Context().Err() != nil {
		t.Error("a later rule ended the grant")
	}
	w.Configure(must(parse(w.issuer, strings.Replace(rules, "agents", "people", 1))).Identity)
	w.fails(token, true, "no rule")
	if grant.Context().Err() == nil {
		t.Error("the grant outlived its rule")
	}
}

func TestASubjectLastsAsLongAsItsLastToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "keys.json")
		w := start(t, "corp", fmt.Sprintf("jwks_file = %q\nmax_subjects = 1\n%s", file, rules))
		if err := os.WriteFile(file, []byte(setOf(w.key)), 0o600); err != nil {
			t.Fatal(err)
		}
		short := w.token(claims{"exp": time.Now().Unix() + 60})
		grant := w.admits(short)
		for range maxCachedTokens + 1 {
			w.admits(w.token(nil))
		}
		w.admits(short)
		time.Sleep(2 * time.Minute)
		w.fails(short, true, "expired")
		w.fails(w.token(claims{"sub": "ben"}), false, "max_subjects")
		if grant.Context().Err() != nil || w.verified.Len() > maxCachedTokens {
			t.Errorf("ended: %v; %d tokens cached", grant.Context().Err(), w.verified.Len())
		}
		time.Sleep(3 * time.Hour)
		if other := w.admits(w.token(claims{"sub": "ben"})); other.ID == grant.ID || grant.Context().Err() == nil {
			t.Errorf("%+v followed %+v", other, grant)
		}
	})
}

func TestBadSettingsAreExplained(t *testing.T) {
	for reason, settings := range map[string]string{
		"must use https": "jwks_url = 'http://keys.invalid/'" + rules, "asymmetric": "algorithms = ['HS256']" + rules,
		"at most 5m": "leeway = '1h'" + rules, "double brackets": "", "claims is missing": "rules = [{upstream = 'u'}]",
		"rules.2.polcy": rules + "polcy = 'p'", "must be the NAME": "rules = [{claims = {}, upstream = 'v'}]",
	} {
		if _, err := parse("https://login.invalid", settings); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}

func TestASetWithoutUsableKeysWithdrawsThem(t *testing.T) {
	for _, set := range []string{`{"keys": []}`, `{"keys": [{"kty": "oct", "k": "AAAA"}]}`} {
		w := online(t, rules)
		token := w.token(nil)
		w.admits(token)
		w.served.Store(set)
		w.skipped.Add(int64(keysFresh))
		w.fails(token, true, "signature")
	}
}

func TestAnAnswerThatIsNoSetIsAnOutage(t *testing.T) {
	w := online(t, rules)
	w.admits(w.token(nil))
	w.served.Store(`{"error": "busy"}`)
	w.skipped.Add(int64(keysFresh))
	w.admits(w.token(nil))
}
