package server

import (
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
)

// authenticate finds the grant behind a bearer token.
func (s *Server) authenticate(_ *http.Request, token string) (*auth.Grant, error) {
	return s.grants.Authenticate(token)
}

// challenge tells a client without a good token how to get one.
func (s *Server) challenge(*http.Request) string { return `Bearer realm="toolgate"` }
