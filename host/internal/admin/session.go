package admin

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

const (
	sessionLifetime = 12 * time.Hour
	maxSessions     = 256
)

// sessions are the signed-in browsers, or the links that wait to be used. They end with the process.
type sessions struct {
	mu   sync.Mutex
	open []session // oldest first
}

type session struct {
	identity
	hash string
}

func (s *sessions) begin(who identity, secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) == maxSessions {
		s.open = slices.Delete(s.open, 0, 1)
	}
	s.open = append(s.open, session{who, hash(secret)})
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

// end returns whose the secret was, to one caller only.
func (s *sessions) end(secret string) (who identity) {
	wanted := hash(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.open, func(open session) bool { return open.hash == wanted }); i >= 0 {
		who = s.open[i].identity
		s.open = slices.Delete(s.open, i, i+1)
	}
	return who
}

func (a *API) cookie(secret string, maxAge int) *http.Cookie {
	c := &http.Cookie{Name: "__Host-toolgate", Value: secret, Path: "/", MaxAge: maxAge, HttpOnly: true, Secure: true, SameSite: http.SameSiteStrictMode}
	if a.fixed.TLS.Mode == config.TLSOff {
		c.Name, c.Secure = "toolgate", false // browsers drop the other kind without TLS
	}
	return c
}

// sessionSecret has two halves. Browsers send a cookie to every port of a host, so
// also to a server that an agent runs there; the header's half stays with our origin.
func (a *API) sessionSecret(r *http.Request) string {
	c, err := r.Cookie(a.cookie("", 0).Name)
	if err != nil {
		return ""
	}
	return c.Value + "." + r.Header.Get(consoleHeader)
}

func (a *API) signIn(r *request) (any, error) {
	var body struct {
		Secret string `json:"secret"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	l, err := a.redeemLink(body.Secret)
	if err != nil {
		return nil, err
	}
	r.who = identity{Who: l.Who, Role: l.Role, Expires: a.Now().Add(sessionLifetime)}
	from := "from " + a.fixed.ClientAddress(r.RemoteAddr, r.Header["X-Forwarded-For"])
	if err := a.Record(r.Context(), audit.Act{Actor: l.Who, Action: "console.sign_in", Subject: string(l.Role), Detail: from}); err != nil {
		return nil, err
	}
	a.sessions.end(a.sessionSecret(r.Request))
	cookie, proof := a.cookie(rand.Text(), int(sessionLifetime.Seconds())), rand.Text()
	cookie.Secure = cookie.Secure || strings.HasPrefix(r.Header.Get("Origin"), "https:") // behind a proxy that ends TLS
	a.sessions.begin(r.who, cookie.Value+"."+proof)
	http.SetCookie(r.reply, cookie)
	return sessionView{r.who, a.Version, proof}, nil
}

type sessionView struct {
	identity
	Version string `json:"version"`
	Proof   string `json:"proof,omitzero"` // only at sign-in
}

func (a *API) showSession(r *request) (any, error) {
	return sessionView{identity: r.who, Version: a.Version}, nil
}

func (a *API) signOut(r *request) (any, error) {
	a.sessions.end(a.sessionSecret(r.Request))
	http.SetCookie(r.reply, a.cookie("", -1))
	return struct{}{}, nil
}

// linkLifetime is how long a sign-in link waits to be used.
const linkLifetime = 5 * time.Minute

// NewLink is a URL that signs who in, once. The secret is in the fragment, which
// reaches no log, no proxy and no link preview.
func (a *API) NewLink(listenerURL, who string, onlyReads bool) ops.Link {
	secret, holder := rand.Text(), identity{Who: who, Role: administrator, Expires: a.Now().Add(linkLifetime)}
	if onlyReads {
		holder.Role = readOnly
	}
	a.links.begin(holder, secret)
	return ops.Link{URL: listenerURL + "/#signin=" + secret, Expires: holder.Expires.UTC().Truncate(time.Second)}
}

// redeemLink uses a link up.
func (a *API) redeemLink(secret string) (identity, error) {
	holder := a.links.end(secret)
	if holder.Role == anyone || !a.Now().Before(holder.Expires) {
		return identity{}, failf(http.StatusUnauthorized, "this link has been used or has expired; run 'toolgate console' for a new one")
	}
	return holder, nil
}
