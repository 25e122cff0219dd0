package server

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	challengeConnections = 256
	challengeTimeout     = 5 * time.Second
)

// manageACME starts asking for certificates, once whichever listener answers the
// CA's challenges is serving.
func (s *Server) manageACME(cfg *config.Config, listener net.Listener) (err error) {
	if cfg.TLS.Mode != config.TLSACME {
		return nil
	}
	if address := cfg.TLS.ACME.HTTPListen; address != "" {
		if listener, err = net.Listen("tcp", address); err != nil {
			return fmt.Errorf("cannot listen for ACME challenges: %w; change tls.http_listen in %s", err, cfg.Path)
		}
		s.serveChallenges(listener)
	}
	s.certs.Manage(listener.Addr().(*net.TCPAddr))
	s.onClose(s.certs.Close) // before the listener goes, or certmagic would bind its port
	return nil
}

func (s *Server) serveChallenges(listener net.Listener) {
	server := &http.Server{
		Handler:        http.HandlerFunc(s.certs.ServeChallenge),
		ReadTimeout:    challengeTimeout,
		WriteTimeout:   challengeTimeout,
		MaxHeaderBytes: 8 << 10,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false)
	s.closers = append(s.closers, server.Close)
	go func() {
		select {
		case s.failed <- server.Serve(netutil.LimitListener(listener, challengeConnections)):
		default:
		}
	}()
}
