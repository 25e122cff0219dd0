package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	maxHeaderSize = 64 << 10
	idleTimeout   = 2 * time.Minute
	// receiveWindow is what HTTP/2 buffers for a connection before a handler, and so
	// bounds.buffered, has seen it. Go would make it 1 MiB.
	receiveWindow = 256 << 10
)

func (s *Server) listen(cfg *config.Config) (err error) {
	listener, err := net.Listen("tcp", cfg.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the address is already in use; stop the program that has it, or change listen in %s", cfg.Listen, cfg.Path)
	} else if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", cfg.Listen, err)
	}
	s.onClose(func() { listener.Close() })
	if s.certs, err = certs.Open(cfg, s.log, time.Now); err != nil {
		return err
	}
	s.address = listener.Addr().String()
	s.http, s.URL = s.serveHTTP(cfg, listener, http.HandlerFunc(s.route))
	return s.manageACME(cfg, listener)
}

// serveHTTP serves in the background, and returns the URL at which this machine
// reaches the listener.
func (s *Server) serveHTTP(cfg *config.Config, listener net.Listener, handler http.Handler) (*http.Server, string) {
	table := newConnections(cfg.Bounds.Connections)
	server := &http.Server{
		Handler:        table.guard(handler),
		ConnContext:    table.admit,
		ConnState:      table.track,
		TLSConfig:      s.certs.TLSConfig(),
		ReadTimeout:    cfg.Bounds.ReadTimeout,
		WriteTimeout:   0, // streams have a deadline per write instead
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderSize,
		HTTP2: &http.HTTP2Config{
			WriteByteTimeout: cfg.Bounds.WriteTimeout, MaxConcurrentStreams: 512, MaxReadFrameSize: 16 << 10,
			MaxReceiveBufferPerConnection: receiveWindow, MaxReceiveBufferPerStream: receiveWindow,
		},
		// Anyone can cause handshake errors, so they must not fill the log.
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	scheme, serve := "https", func() error { return server.ServeTLS(listener, "", "") }
	if server.TLSConfig == nil {
		scheme, serve = "http", func() error { return server.Serve(listener) }
	}
	go func() {
		<-s.assembled
		select {
		case s.failed <- serve():
		default:
		}
	}()
	return server, scheme + "://" + reachableAt(cfg, listener.Addr().(*net.TCPAddr))
}

func reachableAt(cfg *config.Config, address *net.TCPAddr) string {
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	} else if at := slices.IndexFunc(cfg.Names, isPublic); at >= 0 && !cfg.Serves(address.String()) {
		host = cfg.Names[at]
	}
	return net.JoinHostPort(host, fmt.Sprint(address.Port))
}

func isPublic(name string) bool { return !config.IsLoopback(name) }

// route is not a ServeMux, which would redirect paths that it finds untidy.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/healthz":
		fmt.Fprintln(w, "ok")
	case "/readyz":
		if reason := s.unready(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	default:
		s.heap.noteUse()
		if s.oauth == nil || !s.oauth.Handle(w, r) {
			s.endpoint.ServeHTTP(w, r)
		}
	}
}

// unready is why calls would be refused now. Anyone can read it, so it has no detail.
func (s *Server) unready() string {
	switch {
	case s.draining.Load():
		return "stopping"
	case s.store.Err() != nil || s.grants.Err() != nil:
		return "the store cannot be reached"
	case !s.certs.Ready():
		return "waiting for a certificate"
	case s.audit.Err() != nil:
		return "the audit log cannot be written"
	case s.gate.Counters.Err() != nil:
		return "the limit counters cannot be written"
	}
	return ""
}
