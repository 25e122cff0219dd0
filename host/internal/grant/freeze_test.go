package grant

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func (f *fixture) frozen(g *Grant) *Freeze {
	time.Sleep(time.Second)
	return f.dir.Frozen(g)
}

func (f *fixture) restart() {
	f.dir.Close()
	f.start()
}

// snapshot returns a function that puts the store back as it is now.
func (f *fixture) snapshot() (restore func()) {
	kept := must(f.Store.List(f.Context(), Space, ""))
	return func() { f.replaceRecords(kept) }
}

func (f *fixture) replaceRecords(records map[string][]byte) {
	f.fails(f.Store.Update(f.Context(), Space, func(tx store.Tx) (err error) {
		for key := range must(tx.List("")) {
			err = errors.Join(err, tx.Delete(key))
		}
		for key, value := range records {
			err = errors.Join(err, tx.Put(key, value))
		}
		return err
	}), "<nil>")
}

func TestAScopeCoversWhatMatchesAllOfIt(t *testing.T) {
	g := &Grant{Name: "ci", Upstream: "u", Labels: map[string]string{"team": "ml", "empty": ""}}
	for _, c := range []struct {
		scope Scope
		want  bool
	}{
		{Scope{}, true},
		{Scope{Restored: true}, true},
		{Scope{Grant: "ci", Upstream: "u", Labels: map[string]string{"team": "ml", "empty": ""}}, true},
		{Scope{Grant: "ci", Upstream: "v"}, false},
		{Scope{Grant: "c"}, false},
		{Scope{Labels: map[string]string{"team": "web"}}, false},
		{Scope{Labels: map[string]string{"absent": ""}}, false},
	} {
		if got := c.scope.Covers(g); got != c.want {
			t.Errorf("%v: got %v", c.scope, got)
		}
	}
}

func TestFreezesAreLiftedOneByOneOrTogether(t *testing.T) {
	run(t, func(f *fixture) {
		alice, bob := f.accepts(must(ReadToken(f.file))), f.accepts(f.create("bob", time.Time{}))
		must(f.Freeze(f.Context(), Scope{Grant: "alice"}, "operator"))
		must(f.dir.Freeze(f.Context(), Scope{Upstream: "u"}, "operator"))
		f.restart()
		f.expect(f.frozen(alice) != nil && f.frozen(bob) != nil, "freezes survive a restart")
		f.expect(len(must(f.Unfreeze(f.Context(), Scope{Upstream: "u", Grant: "bob"}))) == 0, "other flags lift nothing")
		must(f.Unfreeze(f.Context(), Scope{Upstream: "u"}))
		f.expect(f.frozen(alice) != nil && f.frozen(bob) == nil, "the same flags lift that freeze")
		must(f.dir.Unfreeze(f.Context(), Scope{}))
		f.expect(f.frozen(alice) == nil, "no flags lift all")
	})
}

func TestAStoreThatMayLackRevocationsIsFrozen(t *testing.T) {
	for name, c := range map[string]struct {
		lose   func(f *fixture, rollBack func())
		reason string
	}{
		"emptied":                {func(f *fixture, _ func()) { f.replaceRecords(nil) }, "found empty"},
		"rolled back":            {func(_ *fixture, rollBack func()) { rollBack() }, "earlier copy"},
		"rolled back and reused": {func(f *fixture, rollBack func()) { rollBack(); f.command(nil); f.create("carol", time.Time{}) }, "earlier copy"},
		"emptied and reused":     {func(f *fixture, _ func()) { f.replaceRecords(nil); f.command(nil); f.create("carol", time.Time{}) }, "not the one"},
	} {
		for _, running := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " running=", running), func(t *testing.T) {
				run(t, func(f *fixture) {
					token, rollBack := must(ReadToken(f.file)), f.snapshot()
					must(f.dir.Revoke(f.Context(), "alice"))
					if !running {
						f.dir.Close()
					}
					if c.lose(f, rollBack); !running {
						f.start()
					}
					freeze := f.frozen(f.accepts(token))
					f.expect(freeze != nil && freeze.Restored && strings.Contains(freeze.Reason, c.reason), fmt.Sprint("it is frozen and says why: ", freeze))
					must(f.dir.Unfreeze(f.Context(), Scope{}))
					f.restart()
					f.expect(f.frozen(f.accepts(token)) != nil, "only --restored lifts it")
					must(f.dir.Unfreeze(f.Context(), Scope{Restored: true}))
					f.restart()
					f.expect(f.frozen(f.accepts(token)) == nil, "once lifted, it stays lifted")
				})
			})
		}
	}
}

func TestAReplicaThatWasAwayDoesNotFreezeAgain(t *testing.T) {
	run(t, func(f *fixture) {
		away := t.TempDir()
		f.fails(os.CopyFS(away, os.DirFS(f.dataDir)), "<nil>")
		f.replaceRecords(nil)
		time.Sleep(time.Second)
		f.expect(len(must(f.dir.Unfreeze(f.Context(), Scope{Restored: true}))) == 1, "the loss was noticed")
		f.dataDir = away
		f.restart()
		f.expect(len(f.dir.Freezes()) == 0, "the loss has been dealt with")
	})
}

func TestARevocationHoldsWithoutTheStore(t *testing.T) {
	run(t, func(f *fixture) {
		token, kept := must(ReadToken(f.file)), must(f.Store.List(f.Context(), Space, ""))
		alice := f.accepts(token)
		f.Store.Close()
		must(f.dir.Revoke(f.Context(), "alice"))
		_, err := f.dir.Authenticate(token)
		f.fails(err, "revoked")
		f.expect(alice.Context().Err() != nil && f.dir.Unsaved() != nil, "it holds at once, and is known to be unsaved")

		f.Store = must(store.Scratch())
		f.replaceRecords(kept)
		f.restart()
		freeze := f.frozen(f.accepts(token))
		f.expect(freeze != nil && strings.Contains(freeze.Reason, "before it could store"), "a gateway that never stored it comes up frozen")
	})
}
