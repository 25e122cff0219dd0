package admin

import (
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 256
)

// sessions are the signed-in browsers. They end with the process.
type sessions struct {
	mu   sync.Mutex
	open []session // oldest first
}

type session struct {
	identity
	hash string
}

func (s *sessions) begin(who identity) (secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) == maxSessions {
		s.open = slices.Delete(s.open, 0, 1)
	}
	secret = rand.Text()
	s.open = append(s.open, session{who, hash(secret)})
	return secret
}

func (s *sessions) find(secret string, now time.Time) identity {
	wanted := hash(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, open := range s.open {
		if open.hash == wanted && now.Before(open.Expires) {
			return open.identity
		}
	}
	return identity{}
}

func (s *sessions) end(secret string) {
	wanted := hash(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = slices.DeleteFunc(s.open, func(open session) bool { return open.hash == wanted })
}

func (a *api) cookie(secret string, maxAge int) *http.Cookie {
	c := &http.Cookie{Name: "__Host-toolgate", Value: secret, Path: "/", MaxAge: maxAge, HttpOnly: true, Secure: true, SameSite: http.SameSiteStrictMode}
	if a.fixed.TLS.Mode == config.TLSOff {
		c.Name, c.Secure = "toolgate", false // browsers drop the other kind without TLS
	}
	return c
}

func (a *api) sessionSecret(r *http.Request) string {
	c, err := r.Cookie(a.cookie("", 0).Name)
	if err != nil {
		return ""
	}
	return c.Value
}

func (a *api) signIn(r *request) (any, error) {
	var body struct {
		Secret string `json:"secret"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	l, err := redeemLink(r.Context(), a.Store, body.Secret, a.Now())
	if err != nil {
		return nil, err
	}
	r.who = identity{Who: l.Who, Role: l.Role, Expires: a.Now().Add(sessionLifetime)}
	if err := a.record(r, "console.sign_in", string(l.Role), "from "+r.RemoteAddr); err != nil {
		return nil, err
	}
	a.sessions.end(a.sessionSecret(r.Request))
	http.SetCookie(r.reply, a.cookie(a.sessions.begin(r.who), int(sessionLifetime.Seconds())))
	return a.showSession(r)
}

func (a *api) showSession(r *request) (any, error) {
	return struct {
		identity
		Version string `json:"version"`
	}{r.who, a.Health().Version}, nil
}

func (a *api) signOut(r *request) (any, error) {
	a.sessions.end(a.sessionSecret(r.Request))
	http.SetCookie(r.reply, a.cookie("", -1))
	return struct{}{}, nil
}
