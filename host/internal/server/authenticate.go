package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/authn/oauth"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// authenticate finds the grant behind a bearer token.
func (s *Server) authenticate(r *http.Request, token string) (g *grant.Grant, err error) {
	if s.oauth != nil && oauth.IsAccessToken(token) {
		g, err = s.oauth.Authenticate(r, token)
	} else if g, err = s.grants.Authenticate(token); errors.Is(err, grant.ErrBadToken) && s.identity.Takes(token) {
		g, err = s.identity.Authenticate(r.Context(), token)
	}
	s.noteBadToken(r, err)
	return g, err
}

// challenge tells a client without a good token how to get one.
func (s *Server) challenge(r *http.Request) string {
	if s.oauth != nil {
		return `Bearer realm="toolgate", ` + s.oauth.Challenge(r)
	}
	return `Bearer realm="toolgate"`
}

// startOAuth leaves s.oauth nil unless the configuration turns it on.
func (s *Server) startOAuth(ctx context.Context) (err error) {
	if !s.Config().OAuth.Enabled {
		return nil
	}
	s.oauth, err = oauth.New(ctx, oauth.Options{Config: s.Config, Store: s.store, Grants: s.grants, Note: s.audit.Note, BadToken: s.noteBadToken, Now: time.Now, Log: s.log})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var sweeping sync.WaitGroup
	sweeping.Go(func() { s.sweepOAuth(ctx) })
	s.onClose(func() {
		stop()
		sweeping.Wait()
	})
	return nil
}

func (s *Server) sweepOAuth(ctx context.Context) {
	for {
		if err := s.oauth.Sweep(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("expired OAuth consents stay in the store for another hour", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Hour):
		}
	}
}
