package server

import (
	"errors"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/authn/oauth"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// authenticate finds the grant behind a bearer token.
func (s *Server) authenticate(r *http.Request, token string) (*grant.Grant, error) {
	grant, err := s.findGrant(r, token)
	s.noteBadToken(r, err)
	return grant, err
}

func (s *Server) findGrant(r *http.Request, token string) (*grant.Grant, error) {
	if s.oauth != nil && oauth.IsAccessToken(token) {
		return s.oauth.Authenticate(r, token)
	}
	g, err := s.grants.Authenticate(token)
	if errors.Is(err, grant.ErrBadToken) && s.identity.Takes(token) {
		return s.identity.Authenticate(r.Context(), token)
	}
	return g, err
}

// challenge tells a client without a good token how to get one.
func (s *Server) challenge(r *http.Request) string {
	if s.oauth != nil {
		return `Bearer realm="toolgate", ` + s.oauth.Challenge(r)
	}
	return `Bearer realm="toolgate"`
}
