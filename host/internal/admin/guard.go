package admin

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	// consoleHeader is one that no form can send, and no foreign script without a preflight, which we never answer.
	consoleHeader = "X-Toolgate-Console"
)

// guard is what every request passes first, pages included.
func (a *API) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		r.Body = http.MaxBytesReader(w, r.Body, maxBodySize)
		switch {
		case !a.fixed.Serves(r.Host):
			a.fail(w, failf(http.StatusForbidden, "this Host is not among the gateway's names"))
		case r.Header.Get("Origin") != "" && !fromOwnOrigin(r):
			a.fail(w, failf(http.StatusForbidden, "the admin listener takes no requests from another Origin"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// fromOwnOrigin takes https on a plain listener too, since a proxy may have ended TLS.
func fromOwnOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	return strings.EqualFold(origin, "https://"+r.Host) || r.TLS == nil && strings.EqualFold(origin, "http://"+r.Host)
}

// admitted handles a request whose sender is known.
type admitted func(http.ResponseWriter, *http.Request, identity)

func (a *API) admit(needs role, next admitted) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := a.identify(r)
		switch {
		case needs != anyone && who.Role == anyone:
			w.Header().Set("WWW-Authenticate", `Bearer realm="toolgate admin"`)
			a.fail(w, failf(http.StatusUnauthorized, "this needs an admin token, or a sign-in link from 'toolgate console'"))
		case !who.byToken && mayBeForged(r):
			a.fail(w, failf(http.StatusForbidden, "without a token, this needs the listener's own Origin and the header %s", consoleHeader))
		case needs == administrator && who.Role != administrator:
			a.fail(w, failf(http.StatusForbidden, "the read-only role cannot change anything"))
		default:
			next(w, r, who)
		}
	})
}

// mayBeForged does not rest on SameSite, for which every port of a host is one site.
func mayBeForged(r *http.Request) bool {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	return !reads && (!fromOwnOrigin(r) || r.Header.Get(consoleHeader) == "")
}

// identify has the role anyone for a request without a valid credential.
func (a *API) identify(r *http.Request) identity {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(token)
		if _, err := a.Grants.Authenticate(token); err == nil {
			return identity{} // a grant may have been given the same token since the start
		}
		who := a.tokens[hash(token)]
		if who.Role == anyone {
			a.BadToken(r, fmt.Errorf("%w for the admin listener", grant.ErrBadToken))
		}
		return who
	}
	return a.sessions.find(a.sessionSecret(r), a.Now())
}
