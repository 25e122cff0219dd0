package admin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func TestAFailingStoreIsNotBadInputAndLosesNoToken(t *testing.T) {
	records, err := store.Scratch()
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	grants, err := grant.New(grant.Options{Store: records, Log: log})
	must(t, err)
	cfg := &config.Config{Upstreams: map[string]*config.Upstream{"u": {}}}
	handles := &handle.Registry{Store: records, Now: time.Now}
	a := &API{fixed: cfg, Options: Options{
		Log: log, Core: &gateway.Gateway{Options: gateway.Options{Gate: &gate.Gate{Counters: limit.Scratch(time.Now)}}},
		Service: &ops.Service{
			Current: func() *gateway.Snapshot { return gateway.NewSnapshot(cfg, nil) }, Grants: grants, Handles: handles,
			Record: func(context.Context, audit.Act) error { return errors.New("no room") },
		},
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
	expect(a.createGrant, `{"name":"ci","upstream":"u"}`, http.StatusOK, `"token":"toolgate_`, "could not be recorded")
	must(t, records.Close())
	expect(a.createGrant, `{"name":"cd","upstream":"u"}`, http.StatusInternalServerError, "store")
}
