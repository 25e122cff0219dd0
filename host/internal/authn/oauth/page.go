package oauth

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"io"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

//go:embed page.css
var pageStyle string

// page is the consent page or, without a Request, an error page.
type page struct {
	Request  *request
	Signed   string
	Host     string // of the redirect URI
	Loopback bool
	Problem  string
	Back     string // takes the error to the client
}

func consentPage(req *request, signed, problem string) page {
	redirect := parseRedirect(req.Redirect)
	return page{Request: req, Signed: signed, Host: redirect.Host, Loopback: config.IsLoopback(redirect.Hostname()), Problem: problem}
}

// formTargets names schemes, not the client's host, because browsers hold every
// later redirect to it too, and callbacks often pass on to another host.
func (p page) formTargets() string {
	switch {
	case p.Request == nil:
		return "'none'"
	case p.Loopback:
		return "'self' https: http:"
	}
	return "'self' https:"
}

func show(w http.ResponseWriter, status int, p page) {
	style := sha256.Sum256([]byte(pageStyle))
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(style[:])+
		"'; base-uri 'none'; frame-ancestors 'none'; form-action "+p.formTargets())
	header.Set("X-Frame-Options", "DENY")
	header.Set("Referrer-Policy", "same-origin") // with no-referrer, the form's Origin would be null
	w.WriteHeader(status)
	_, _ = io.WriteString(w, string(p.markup())) // fails only if the client has left
}
