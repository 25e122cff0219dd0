package oauth

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	maxRedirectsSize = 2048 // together, since a registered client's id holds them
	maxNameSize      = 200
)

// client is what an application says about itself. Nobody has verified it.
type client struct {
	Name      string   `json:"client_name,omitzero"`
	Redirects []string `json:"redirect_uris"`
}

// vet drops the redirect URIs that may never be used, and checks the bounds.
func (c *client) vet() error {
	c.Redirects = slices.DeleteFunc(c.Redirects, func(text string) bool { return parseRedirect(text) == nil })
	switch {
	case len(c.Redirects) == 0:
		return refusal{"invalid_redirect_uri", "redirect_uris needs an https URL, or an http URL on loopback, in ASCII and without user name or fragment"}
	case len(strings.Join(c.Redirects, "")) > maxRedirectsSize:
		return refusal{"invalid_redirect_uri", fmt.Sprintf("redirect_uris may have %d bytes in all", maxRedirectsSize)}
	case len(c.Name) > maxNameSize:
		return refusal{"invalid_client_metadata", fmt.Sprintf("client_name may have %d bytes", maxNameSize)}
	}
	return nil
}

// plainURL leaves out whatever a browser might read differently than net/url
// does, and letters that look like others.
var plainURL = regexp.MustCompile(`^https?://([A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?([/?][A-Za-z0-9._~:/?@!$&'()*+,;=%-]*)?$`)

// parseRedirect is nil for a URI to which no code may be sent.
func parseRedirect(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || !plainURL.MatchString(text) || u.Scheme == "http" && !config.IsLoopback(u.Hostname()) {
		return nil
	}
	return u
}

// redirect is the registered URI that a request asks for, or nil.
func (c *client) redirect(asked string) *url.URL {
	if asked == "" && len(c.Redirects) == 1 {
		asked = c.Redirects[0]
	}
	u := parseRedirect(asked)
	if u == nil || !slices.ContainsFunc(c.Redirects, func(known string) bool { return withoutLoopbackPort(known) == withoutLoopbackPort(asked) }) {
		return nil
	}
	return u
}

// withoutLoopbackPort lets a program on the user's machine listen on any free port.
func withoutLoopbackPort(text string) string {
	if u := parseRedirect(text); u != nil && u.Port() != "" && config.IsLoopback(u.Hostname()) {
		return strings.Replace(text, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
	}
	return text
}

// register stores nothing: the id that it gives is the registration, signed.
func (s *Server) register(r *http.Request) (any, error) {
	var c client
	if json.UnmarshalRead(r.Body, &c) != nil {
		return nil, refusal{"invalid_client_metadata", fmt.Sprintf("send a JSON object of at most %d bytes, with redirect_uris as a list of strings", maxBodySize)}
	}
	if err := c.vet(); err != nil {
		return nil, err
	}
	return map[string]any{
		"client_id":                  s.signer.sign(clientKind, registration{c, rand.Text()}),
		"client_id_issued_at":        s.Now().Unix(),
		"client_name":                c.Name,
		"redirect_uris":              c.Redirects,
		"token_endpoint_auth_method": "none",
		"grant_types":                []string{"authorization_code", "refresh_token"},
		"response_types":             []string{"code"},
	}, nil
}

type registration struct {
	Client client `json:"client"`
	Nonce  string `json:"nonce"` // tells apart two installations of one program
}

// findClient also has the host that publishes the client's metadata, if one does.
func (s *Server) findClient(r *http.Request, id string) (c *client, publisher string, err error) {
	var registered registration
	if s.signer.open(clientKind, id, &registered) {
		return &registered.Client, "", nil
	}
	u := parseDocumentURL(id)
	if u == nil {
		return nil, "", refusal{"invalid_client", "the client_id was not registered here, and is not the https URL of a metadata document; remove this server from the application and add it again"}
	}
	c, err = s.documents.get(r.Context(), id, s.Config().ClientAddress(r.RemoteAddr, r.Header["X-Forwarded-For"]))
	return c, u.Host, err
}
