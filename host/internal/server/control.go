package server

import (
	"context"
	"fmt"

	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/control"
)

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
