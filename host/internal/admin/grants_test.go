package admin

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func TestAFailingStoreIsNotBadInputAndLosesNoToken(t *testing.T) {
	closed, err := store.Scratch()
	must(t, err)
	must(t, closed.Close())
	working, err := store.Scratch()
	must(t, err)
	defer working.Close()
	cfg := &config.Config{Upstreams: map[string]*config.Upstream{"u": {}}}
	a := &api{fixed: cfg, Options: Options{
		Store: closed, Log: slog.New(slog.DiscardHandler), Current: func() *rules.Set { return rules.New(cfg, nil) },
		Gate: &gate.Gate{Counters: store.ScratchCounters(time.Now), Handles: &handle.Registry{Store: working, Now: time.Now}},
	}}
	expect := func(answer func(*request) (any, error), body string, status int, parts ...string) {
		t.Helper()
		w := httptest.NewRecorder()
		a.answering(answer)(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body)), identity{})
		for _, part := range parts {
			if w.Code != status || !strings.Contains(w.Body.String(), part) {
				t.Errorf("got %d %s, want %d with %q", w.Code, w.Body, status, part)
			}
		}
	}
	expect(a.createGrant, `{"name":"c i","upstream":"u"}`, http.StatusBadRequest, "cannot name")
	expect(a.createGrant, `{"name":"ci","upstream":"u"}`, http.StatusInternalServerError, "store")
	expect(func(r *request) (any, error) {
		return a.changed(r, "grant.rotate", &auth.Grant{Name: "ci", Upstream: "u"}, "the new one")
	}, "", http.StatusOK, `"token":"the new one"`, "could not be recorded")
}
