// Package server assembles the gateway: what it opens, in what order, and how it stops.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/admin"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/audit/acts"
	"github.com/toolgate-mcp/toolgate/host/internal/authn/jwt"
	"github.com/toolgate-mcp/toolgate/host/internal/authn/oauth"
	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/endpoint"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/control"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/telemetry"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// Server is a running gateway.
type Server struct {
	URL      string // where clients on this machine reach it, without a path
	AdminURL string // likewise for the console; empty if there is none

	version   string
	address   string
	started   time.Time
	log       *slog.Logger
	heap      heap
	loader    *Loader
	gateway   *gateway.Gateway
	store     *store.Store
	node      string // starts the ids of this gateway's processes
	audit     *audit.Log
	gate      *gate.Gate
	grants    *grant.Directory
	oauth     *oauth.Server // nil unless it is turned on
	identity  *jwt.Verifier
	certs     *certs.Manager
	pool      *upstream.Pool
	endpoint  *endpoint.Endpoint
	acts      *acts.Recorder
	ops       *ops.Service
	control   *control.Server
	admin     *admin.API // nil without an [admin] table
	metrics   *telemetry.Metrics
	http      *http.Server
	failed    chan error
	assembled chan struct{} // closed once Start has set every field
	serving   atomic.Bool   // set if Start has succeeded
	draining  atomic.Bool
	closers   []func() error // run last to first

	announced bool              // whether the service manager has been told of readiness
	logged    map[string]string // the faults that the log has reported
	badTokens badTokens

	loggingFreezes sync.Mutex
	frozen         map[string]bool // the freezes that the log has reported

	reloading sync.Mutex // guards read, retryAt, readAt and the loader
	read      stamps     // of the files, before they were last read
	retryAt   time.Time  // of a reload that the store made fail; zero if there is none
	readAt    time.Time
	reloaded  atomic.Pointer[ops.Reload]    // nil before the first reload
	unusable  atomic.Pointer[diag.Problems] // the errors of the last load that took effect
}

// Config is the configuration in force.
func (s *Server) Config() *config.Config { return s.gateway.Config() }

// note records what the gateway did by itself.
func (s *Server) note(action, subject, detail string) {
	if err := s.acts.Record(context.Background(), audit.Act{Actor: "gateway", Action: action, Subject: subject, Detail: detail}); err != nil {
		s.log.Error("an act was not recorded", "action", action, "error", err)
	}
}

func (s *Server) onClose(closer func()) {
	s.closers = append(s.closers, func() error {
		closer()
		return nil
	})
}

func (s *Server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
