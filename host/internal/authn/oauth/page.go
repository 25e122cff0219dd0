package oauth

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// markup is HTML that is safe to send. html/template would do this job, but its
// calls by reflection make the linker keep every method: 14 MB of the binary.
type markup string

// fill escapes each value that is not markup. A %s must stand in text or in a quoted attribute.
func fill(layout markup, values ...any) markup {
	escaped := make([]any, len(values))
	for i, value := range values {
		if _, safe := value.(markup); !safe {
			value = html.EscapeString(fmt.Sprint(value))
		}
		escaped[i] = value
	}
	return markup(fmt.Sprintf(string(layout), escaped...))
}

// fillIfSet is nothing for an empty value.
func fillIfSet(layout markup, value string) markup {
	if value == "" {
		return ""
	}
	return fill(layout, value)
}

const frameLayout = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s · toolgate</title>
<style>%s</style>
</head>
<body>
<main>
<p class="brand">toolgate</p>
%s
</main>
</body>
</html>
`

const consentLayout = `<h1>Allow an application to use your grant?</h1>
<div class="destination">Access will be sent to <strong>%s</strong></div>
%s
<dl>
<dt>Calls itself</dt><dd>%s</dd>
%s
<dt>Wants to use</dt><dd>%s</dd>
</dl>
<p>Continue only if you have just asked this application to connect. It can then call every tool that your grant allows, on your quota.</p>
<form method="post" action="/oauth/authorize">
<input type="hidden" name="request" value="%s">
<label for="token">Your grant’s token</label>
<input id="token" name="token" type="password" autocomplete="off" required aria-describedby="hint">
<p id="hint" class="note">The gateway’s operator gave it to you. The application never sees it.</p>
%s
<div class="buttons">
<button name="decision" value="allow">Allow</button>
<button name="decision" value="deny" formnovalidate>Deny</button>
</div>
</form>`

func (p page) markup() markup {
	problem := fillIfSet(`<p class="problem" role="alert">%s.</p>`, p.Problem)
	if p.Request == nil {
		var back markup
		if p.Back != "" { // a registered redirect URI, so its scheme is http or https
			back = fill(`<p><a href="%s">Report this to the application at %s</a></p>`, p.Back, p.Host)
		}
		return fill(frameLayout, "Cannot connect", markup(pageStyle), `<h1>The application cannot connect</h1>`+problem+back)
	}
	var warning markup
	if p.Loopback {
		warning = `<p class="warning">That is a program on your own computer, and any program there can claim any name.</p>`
	}
	name := fillIfSet(`“<bdi>%s</bdi>” <span class="note">(not verified)</span>`, p.Request.Name)
	if name == "" {
		name = `<span class="note">It gave no name</span>`
	}
	publisher := fillIfSet(`<dt>Described by</dt><dd>%s</dd>`, p.Request.Publisher)
	return fill(frameLayout, "Allow access?", markup(pageStyle), fill(consentLayout, p.Host, warning, name, publisher, p.Request.Resource, p.Signed, problem))
}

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
