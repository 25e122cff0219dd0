// Package admin is the admin listener's handler: the JSON API, the console's
// pages and /metrics, behind credentials that no agent has. docs/admin-api.md
// describes the routes.
package admin

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/admin/console"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

// Options are the parts of the gateway that the API shows and changes.
type Options struct {
	*ops.Service
	Core     *gateway.Gateway
	Metrics  http.Handler
	BadToken func(*http.Request, error) // told of a token that is refused
	Version  string
	Address  string // that the main listener binds
	Now      func() time.Time
	Log      *slog.Logger
}

// API is the admin listener's handler.
type API struct {
	http.Handler
	Options
	fixed    *config.Config // for the settings that only a restart changes
	tokens   tokens
	links    sessions
	sessions sessions
	tallies  map[string]*tally // by range
}

// New reads the admin tokens, and generates those that are missing.
func New(cfg *config.Config, options Options) (*API, error) {
	tokens, err := loadTokens(cfg.Admin, options.Grants, options.Log)
	if err != nil {
		return nil, err
	}
	a := &API{Options: options, fixed: cfg, tokens: tokens, tallies: newTallies()}
	a.Handler = a.guard(a.routes())
	return a, nil
}

func (a *API) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path string, needs role, answer func(*request) (any, error), parameters ...string) {
		mux.Handle(method+" /api/v1/"+path, a.admit(needs, a.answering(taking(parameters, answer))))
	}
	route("POST", "session", anyone, a.signIn)
	route("GET", "session", readOnly, a.showSession)
	route("DELETE", "session", readOnly, a.signOut)
	route("GET", "overview", readOnly, a.overview, "range")
	route("GET", "decisions", readOnly, a.listDecisions, "grant", "tool", "decision", "limit", "before", "after")
	route("GET", "decisions/{id}", readOnly, a.showDecision)
	route("GET", "approvals", readOnly, a.listApprovals)
	route("GET", "approvals/count", readOnly, a.countApprovals)
	route("POST", "approvals/{id}/approve", administrator, a.approve)
	route("POST", "approvals/{id}/deny", administrator, a.deny)
	route("GET", "grants", readOnly, a.listGrants)
	route("POST", "grants", administrator, a.createGrant)
	route("POST", "grants/{name}/rotate", administrator, a.rotateGrant)
	route("POST", "grants/{name}/revoke", administrator, a.revokeGrant)
	route("GET", "grants/{name}/clients", readOnly, a.listClients)
	route("POST", "freeze", administrator, a.freeze)
	route("POST", "unfreeze", administrator, a.unfreeze)
	route("GET", "policies", readOnly, listPolicies)
	route("GET", "upstreams", readOnly, a.listUpstreams)
	route("GET", "upstreams/{name}", readOnly, a.showUpstream)
	route("POST", "playground", readOnly, a.play)
	mux.Handle("GET /api/v1/", a.admit(readOnly, a.answering(noSuchRoute)))
	mux.Handle("GET /metrics", a.admit(readOnly, func(w http.ResponseWriter, r *http.Request, _ identity) { a.Metrics.ServeHTTP(w, r) }))
	mux.Handle("GET /", console.Handler())
	return mux
}

func noSuchRoute(*request) (any, error) {
	return nil, failf(http.StatusNotFound, "there is no such route")
}

// run does an action in the name of whoever is signed in, and to its end even if they hang up.
func run[In, Out any](a *API, r *request, action ops.Action[In, Out], in In) (_ Out, warning string, _ error) {
	result, err := action.Run(context.WithoutCancel(r.Context()), a.Service, r.who.Who, in)
	return result.Value, strings.Join(result.Warnings, "; "), err
}
