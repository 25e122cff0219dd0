package server

import (
	"errors"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/oauth"
)

// authenticate finds the grant behind a bearer token.
func (s *Server) authenticate(r *http.Request, token string) (*auth.Grant, error) {
	grant, err := s.findGrant(r, token)
	s.noteBadToken(r, err)
	return grant, err
}

func (s *Server) findGrant(r *http.Request, token string) (*auth.Grant, error) {
	if s.oauth != nil && oauth.IsAccessToken(token) {
		return s.oauth.Authenticate(r, token)
	}
	grant, err := s.grants.Authenticate(token)
	if errors.Is(err, auth.ErrBadToken) && s.identity.Takes(token) {
		return s.identity.Authenticate(r.Context(), token)
	}
	return grant, err
}

// challenge tells a client without a good token how to get one.
func (s *Server) challenge(r *http.Request) string {
	if s.oauth != nil {
		return `Bearer realm="toolgate", ` + s.oauth.Challenge(r)
	}
	return `Bearer realm="toolgate"`
}
