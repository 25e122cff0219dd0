package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/admin"
	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/control"
)

// listenAdmin serves the admin listener, if there is one, until the gateway has drained.
func (s *Server) listenAdmin(cfg *config.Config) error {
	if cfg.Admin == nil {
		return os.RemoveAll(cfg.AdminURLFile()) // a gateway that was killed may have left it
	}
	handler, err := admin.New(cfg, admin.Options{
		Service: s.ops, Core: s.gateway, Metrics: s.metrics.Handler(), BadToken: s.noteBadToken,
		Version: s.version, Address: s.address, Now: time.Now, Log: s.log,
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cfg.Admin.Listen)
	if err != nil {
		return fmt.Errorf("cannot open the admin listener: %w; change admin.listen in %s", err, cfg.Path)
	}
	server, url := s.serveHTTP(cfg, listener, handler)
	s.admin, s.AdminURL = handler, url
	s.closers = append(s.closers, func() error {
		if shutDown(context.Background(), server, time.Second) != nil {
			server.Close()
		}
		return os.RemoveAll(cfg.AdminURLFile())
	})
	return disk.Replace(cfg.AdminURLFile(), []byte(url+"\n"), 0o600)
}

// openControl lets commands reach the gateway.
func (s *Server) openControl(cfg *config.Config) (err error) {
	if s.control, err = control.Listen(cfg.DataDir, s.loader.Path, func(ctx context.Context, request []byte) []byte {
		if <-s.assembled; !s.serving.Load() {
			return nil
		}
		return s.ops.Serve(ctx, request)
	}); err != nil {
		return err
	}
	s.onClose(s.control.Close)
	return nil
}

// SignInLink is a link to the console.
func (s *Server) SignInLink(who string, readOnly bool) (ops.Link, error) {
	cfg := s.Config()
	if s.admin == nil {
		return ops.Link{}, fmt.Errorf("the console is off; add an [admin] table to %s and restart the gateway", cfg.Path)
	}
	link := s.admin.NewLink(s.AdminURL, who, readOnly)
	link.CAFile = connect.LocalCAFile(cfg, s.AdminURL)
	return link, nil
}
