package grant

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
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

// fixture is a gateway's directory with the declared grant alice, on a fake clock.
// Its own methods change the store as another process would.
type fixture struct {
	*testing.T
	*Directory
	Store    *store.Store
	dir      *Directory
	declared map[string]*config.Grant
	dataDir  string
	file     string
}

func run(t *testing.T, test func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, Store: must(store.Scratch()), dataDir: t.TempDir(), file: filepath.Join(t.TempDir(), "tokens", "alice.token")}
		defer func() { f.Store.Close() }()
		f.declared = map[string]*config.Grant{"alice": {Upstream: "u", TokenFile: f.file}}
		f.command(f.declared)
		f.start()
		defer func() { f.dir.Close() }()
		test(f)
	})
}

func (f *fixture) command(declared map[string]*config.Grant) {
	f.Directory = must(New(Options{Store: f.Store, Declared: declared, Log: slog.New(slog.DiscardHandler)}))
}

func (f *fixture) start() {
	f.dir = must(New(Options{Store: f.Store, DataDir: f.dataDir, Declared: f.declared, Log: slog.New(slog.DiscardHandler)}))
	f.fails(f.dir.Follow(f.Context()), "<nil>")
}

func (f *fixture) expect(ok bool, what string) {
	f.Helper()
	if !ok {
		f.Fatal("expected that " + what)
	}
}

func (f *fixture) fails(err error, want string) {
	f.Helper()
	f.expect(strings.Contains(fmt.Sprint(err), want), fmt.Sprintf("%q says %q", fmt.Sprint(err), want))
}

func (f *fixture) accepts(token string) *Grant {
	f.Helper()
	time.Sleep(time.Second)
	g, err := f.dir.Authenticate(token)
	f.fails(err, "<nil>")
	return g
}

func (f *fixture) rejects(token, why string) {
	f.Helper()
	time.Sleep(time.Second)
	_, err := f.dir.Authenticate(token)
	f.expect(errors.Is(err, ErrBadToken), "the token is bad")
	f.fails(err, why)
}

func (f *fixture) create(name string, expires time.Time) string {
	_, token, err := f.Create(f.Context(), Grant{Name: name, Upstream: "u", Expires: expires})
	f.fails(err, "<nil>")
	return token
}

func (f *fixture) rotate(name string) string {
	_, token, err := f.Rotate(f.Context(), name, true)
	f.fails(err, "<nil>")
	return token
}

func (f *fixture) declare(grants map[string]*config.Grant) {
	f.Helper()
	f.fails(f.dir.Declare(f.Context(), grants), "<nil>")
}

func TestLifeOfACreatedGrant(t *testing.T) {
	run(t, func(f *fixture) {
		alice := f.accepts(must(ReadToken(f.file)))
		token := f.create("bob", time.Time{})
		first := f.accepts(token)
		f.expect(!strings.Contains(string(must(f.Store.Get(f.Context(), Space, "bob"))), token[len(tokenPrefix):]), "the token is not stored")

		next := f.rotate("bob")
		f.rejects(token, "not valid")
		second := f.accepts(next)
		f.expect(second.ID == first.ID && first.Context().Err() != nil, "rotating keeps the ID and ends streams")

		must(f.Revoke(f.Context(), "bob"))
		f.rejects(next, "revoked")
		f.fails(context.Cause(second.Context()), "revoked")
		_, _, err := f.Rotate(f.Context(), "bob", true)
		f.fails(err, "create it again")

		f.expect(f.accepts(f.create("bob", time.Time{})).ID != first.ID, "a name used again has a new ID")
		f.expect(alice.Context().Err() == nil, "other grants are left alone")
		f.rejects("", "not valid")
	})
}

func TestExpiry(t *testing.T) {
	run(t, func(f *fixture) {
		token := f.create("bob", time.Now().Add(time.Minute))
		bob := f.accepts(token)
		time.Sleep(time.Minute)
		f.rejects(token, "expired")
		f.fails(context.Cause(bob.Context()), "expired")
		f.expect(len(f.dir.Grants()) == 1, "only alice is live")
	})
}

func TestDeclaredGrantStaysRevokedUntilRotated(t *testing.T) {
	run(t, func(f *fixture) {
		f.expect(must(os.Stat(f.file)).Mode().Perm() == 0o600, "the token file is private")
		f.expect(must(os.Stat(filepath.Dir(f.file))).Mode().Perm() == 0o700, "its folder is private")
		token := must(ReadToken(f.file))
		must(f.Revoke(f.Context(), "alice"))
		for _, declared := range []map[string]*config.Grant{f.declared, nil, {"renamed": f.declared["alice"]}, f.declared} {
			f.declare(declared)
			f.rejects(token, "revoked")
		}
		f.fails(os.Remove(f.file), "<nil>")
		f.declare(f.declared)
		f.rejects(must(ReadToken(f.file)), "revoked")
		_, _, err := f.Rotate(f.Context(), "alice", false)
		f.fails(err, "--reinstate")
		f.expect(f.rotate("alice") == must(ReadToken(f.file)), "rotating rewrites the file")
		f.accepts(must(ReadToken(f.file)))
	})
}

func TestARevokedTokenStaysRevokedOnceItsNameIsReused(t *testing.T) {
	run(t, func(f *fixture) {
		token, table := must(ReadToken(f.file)), f.declared["alice"]
		must(f.Revoke(f.Context(), "alice"))
		f.command(nil)
		f.declare(nil)
		successor := f.create("alice", time.Time{})

		f.declared = map[string]*config.Grant{"bob": table}
		f.command(f.declared)
		listed := must(f.List(f.Context()))
		f.expect(len(listed) == 2 && listed[1].Status() == "revoked", "bob is listed as revoked before a gateway has seen him")
		f.declare(f.declared)
		f.rejects(token, "revoked")
		f.accepts(successor)
		f.accepts(f.rotate("bob"))
	})
}

func TestChangedDeclarations(t *testing.T) {
	run(t, func(f *fixture) {
		token := must(ReadToken(f.file))
		first := f.accepts(token)
		f.declare(f.declared)
		f.expect(f.accepts(token) == first && first.Context().Err() == nil, "an unchanged grant is kept")

		f.declare(map[string]*config.Grant{"alice": {Upstream: "u", TokenFile: f.file, Policy: "p", Labels: map[string]string{"k": "v"}, Expires: time.Now().Add(time.Minute)}})
		f.expect(first.Context().Err() == nil && first.Latest() == f.accepts(token) && first.Latest().Policy == "p", "what runs goes on under a new policy, labels or expiry")
		f.declare(f.declared)
		time.Sleep(2 * time.Minute)
		f.expect(first.Context().Err() == nil, "an expiry that was taken back ends nothing")
		f.declare(map[string]*config.Grant{"alice": {Upstream: "other", TokenFile: f.file}})
		rebound := f.accepts(token)
		f.expect(rebound.Upstream == "other" && rebound.ID == first.ID && first.Context().Err() != nil, "rebinding ends streams")

		f.declare(nil)
		f.rejects(token, "not valid")
		f.expect(rebound.Context().Err() != nil, "removal ends streams")
		f.declare(f.declared)
		f.expect(f.accepts(token).ID != first.ID, "a grant declared again has a new ID")
	})
}

func TestDeclarationCannotTakeFromACreatedGrant(t *testing.T) {
	run(t, func(f *fixture) {
		token := f.create("bob", time.Time{})
		f.fails(f.dir.Declare(f.Context(), map[string]*config.Grant{"bob": {TokenFile: f.file}}), "also made with")
		f.fails(os.WriteFile(f.file, []byte(token), 0o600), "<nil>")
		f.fails(f.dir.Declare(f.Context(), f.declared), "same token")
		f.expect(f.accepts(token).Name == "bob", "the token is still bob's")
	})
}

func TestUnreadableStoreFailsClosedThenRecovers(t *testing.T) {
	run(t, func(f *fixture) {
		token := must(ReadToken(f.file))
		f.fails(f.Store.Update(f.Context(), Space, func(tx store.Tx) error { return tx.Put("x", []byte(`{"format":2}`)) }), "<nil>")
		alice := f.accepts(token)
		time.Sleep(maxStale)
		_, err := f.dir.Authenticate(token)
		f.expect(err != nil && !errors.Is(err, ErrBadToken) && alice.Context().Err() != nil, "the directory is unavailable")
		_, err = f.List(f.Context())
		f.fails(err, "newer toolgate")
		f.fails(f.Store.Update(f.Context(), Space, func(tx store.Tx) error { return tx.Delete("x") }), "<nil>")
		f.expect(f.accepts(token).Context().Err() == nil, "the grant is back")
	})
}

func TestCheck(t *testing.T) {
	dir, good := t.TempDir(), strings.Repeat("s3cret", 6)
	file := func(name, text string) *config.Grant {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return &config.Grant{TokenFile: path}
	}
	absent := &config.Grant{TokenFile: filepath.Join(dir, "absent")}
	unusable, shared := Check(map[string]*config.Grant{
		"a": file("a", good), "b": file("b", "\ufeff "+good+"\r\n"), "c": file("c", "s3cret"),
		"d": file("d", "Bearer "+good), "e": {TokenFile: dir}, "f": absent, "g": absent,
	})
	problems := append(unusable, shared...)
	want := []string{"at least 32", "just the token", `grant "e"`, `"a" and "b" have the same`, `"f" and "g" have the same`}
	if len(problems) != len(want) || strings.Contains(problems.Error(), "s3cret") || !missing(absent.TokenFile) {
		t.Fatal(problems)
	}
	for i, problem := range problems {
		if !strings.Contains(problem.Message, want[i]) {
			t.Errorf("%q does not say %q", problem.Message, want[i])
		}
	}
}

func BenchmarkTenThousandGrants(b *testing.B) {
	s := must(store.Open(b.TempDir()))
	defer s.Close()
	err := s.Update(b.Context(), Space, func(tx store.Tx) (err error) {
		for i := 0; i < 10_000 && err == nil; i++ {
			r := newRecord()
			r.Hash = hashToken(fmt.Sprint(i))
			err = put(tx, fmt.Sprint(i), r)
		}
		return err
	})
	d := must(New(Options{Store: must(s, err), Log: slog.New(slog.DiscardHandler)}))
	must(d, d.Follow(b.Context()))
	defer d.Close()
	b.Run("authenticate", func(b *testing.B) {
		for b.Loop() {
			must(d.Authenticate("42"))
		}
	})
	b.Run("idle poll", func(b *testing.B) {
		for b.Loop() {
			d.sync(b.Context())
		}
	})
	b.Run("revoke", func(b *testing.B) {
		for b.Loop() {
			must(d.Revoke(b.Context(), "7"))
		}
	})
}

func TestABadTokenFileClosesOnlyItsGrant(t *testing.T) {
	run(t, func(f *fixture) {
		token, other := must(ReadToken(f.file)), f.create("bob", time.Time{})
		alice := f.accepts(token)
		f.fails(os.WriteFile(f.file, []byte("short"), 0o600), "<nil>")
		f.declare(f.declared)
		f.rejects(token, "token file")
		f.accepts(other)
		f.fails(f.dir.Closed()["alice"], "at least 32")
		f.expect(!f.dir.Ended(alice.ID), "a bad file does not end the grant")
		_, token, err := f.dir.Rotate(f.Context(), "alice", false)
		f.expect(err == nil && f.accepts(token).ID == alice.ID, "rotating mends it")
	})
}

func TestATokenThatWasRevokedUnderAnotherNameStaysRevoked(t *testing.T) {
	run(t, func(f *fixture) {
		token := must(ReadToken(f.file))
		f.fails(f.Store.Update(f.Context(), Space, func(tx store.Tx) error { // as a shared store keeps a renamed table
			r := newRecord()
			r.Declared, r.Revoked, r.Hash = true, true, hashToken(token)
			return put(tx, "renamed", r)
		}), "<nil>")
		f.rejects(token, "revoked")
		f.expect(must(f.Find(f.Context(), "alice")).Revoked, "it is listed as revoked")
		_, _, err := f.Rotate(f.Context(), "alice", false)
		f.fails(err, "--reinstate")
	})
}
