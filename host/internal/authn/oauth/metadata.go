package oauth

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// mcpPath matches the paths of resources, whether or not their upstream exists,
// so that strangers cannot probe for names.
var mcpPath = regexp.MustCompile(`^/mcp(?:/(` + config.NamePattern + `))?/?$`)

// issuer is the gateway's origin as the client knows it. The Host has been checked.
func (s *Server) issuer(r *http.Request) string {
	if public := s.Config().OAuth.PublicURL; public != "" {
		return public
	}
	if r.TLS == nil {
		return origin("http", r.Host)
	}
	return origin("https", r.Host)
}

func origin(scheme, host string) string {
	defaultPort := ":443"
	if scheme == "http" {
		defaultPort = ":80"
	}
	return scheme + "://" + strings.TrimSuffix(strings.ToLower(host), defaultPort)
}

// resourceAt is the one spelling that tokens are bound to.
func resourceAt(issuer, path string) string { return issuer + strings.TrimSuffix(path, "/") }

// parseResource reads a resource indicator, and has the upstream that it names, if any.
func parseResource(issuer, text string) (resource, upstream string, err error) {
	if u, err := url.Parse(text); err == nil && u.User == nil && !strings.Contains(text, "#") && origin(u.Scheme, u.Host) == issuer {
		if match := mcpPath.FindStringSubmatch(u.Path); match != nil {
			return resourceAt(issuer, u.Path), match[1], nil
		}
	}
	return "", "", refusal{"invalid_target", fmt.Sprintf("the resource must be %s/mcp or %[1]s/mcp/UPSTREAM", issuer)}
}

// Challenge is the parameter of WWW-Authenticate that leads a client here.
func (s *Server) Challenge(r *http.Request) string {
	return fmt.Sprintf("resource_metadata=%q", s.issuer(r)+resourceMetadataPath+r.URL.EscapedPath())
}

func (s *Server) resourceMetadata(r *http.Request) (any, error) {
	issuer := s.issuer(r)
	return map[string]any{
		"resource":                 issuer + cmp.Or(strings.TrimPrefix(r.URL.Path, resourceMetadataPath), "/mcp"),
		"resource_name":            "toolgate",
		"authorization_servers":    []string{issuer},
		"bearer_methods_supported": []string{"header"},
	}, nil
}

func (s *Server) serverMetadata(r *http.Request) (any, error) {
	issuer := s.issuer(r)
	return map[string]any{
		"issuer":                                         issuer,
		"authorization_endpoint":                         issuer + authorizePath,
		"token_endpoint":                                 issuer + tokenPath,
		"registration_endpoint":                          issuer + registerPath,
		"response_types_supported":                       []string{"code"},
		"response_modes_supported":                       []string{"query"},
		"grant_types_supported":                          []string{"authorization_code", "refresh_token"},
		"token_endpoint_auth_methods_supported":          []string{"none"},
		"code_challenge_methods_supported":               []string{"S256"},
		"client_id_metadata_document_supported":          true,
		"authorization_response_iss_parameter_supported": true,
	}, nil
}
