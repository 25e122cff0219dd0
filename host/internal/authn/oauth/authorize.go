package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

const (
	consentLifetime = 15 * time.Minute
	maxStateSize    = 4096
)

// request is a checked authorization request. The consent page carries it, signed,
// so that what is approved is what was shown.
type request struct {
	Issuer    string    `json:"issuer"`
	Client    string    `json:"client_sha256"`
	Name      string    `json:"name"`
	Publisher string    `json:"publisher"`
	Redirect  string    `json:"redirect"`
	State     string    `json:"state"`
	Challenge string    `json:"challenge"`
	Resource  string    `json:"resource"`
	Upstream  string    `json:"upstream"`
	Expires   time.Time `json:"expires"`
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	var err error
	switch r.Method {
	case http.MethodGet:
		err = s.ask(w, r)
	case http.MethodPost:
		err = s.decide(w, r)
	default:
		w.Header().Set("Allow", "GET, POST")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
	}
	if err != nil {
		why, status := s.explain(err)
		show(w, status, page{Problem: why.Description})
	}
}

// ask shows the consent page. It never redirects: anyone can register any URI, so
// only a person who has seen the host may be sent there.
func (s *Server) ask(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	if err := checkSingle(query); err != nil {
		return err
	}
	c, publisher, err := s.findClient(r, query.Get("client_id"))
	if err != nil {
		return err
	}
	redirect := c.redirect(query.Get("redirect_uri"))
	if redirect == nil {
		return refusal{"invalid_request", "the redirect_uri is not one that the application registered"}
	}
	req := &request{
		Issuer: s.issuer(r), Client: digest(query.Get("client_id")), Name: diag.Visible(c.Name), Publisher: publisher,
		Redirect: redirect.String(), Expires: s.Now().Add(consentLifetime),
	}
	if why, refused := errors.AsType[refusal](req.read(query)); refused {
		back := req.response(url.Values{"error": {why.Code}, "error_description": {why.Description}})
		show(w, http.StatusBadRequest, page{Problem: why.Description, Back: back, Host: redirect.Host})
		return nil
	}
	show(w, http.StatusOK, consentPage(req, s.signer.sign(requestKind, req), ""))
	return nil
}

func checkSingle(parameters url.Values) error {
	for _, values := range parameters {
		if len(values) > 1 {
			return refusal{"invalid_request", "a parameter was sent more than once"}
		}
	}
	return nil
}

var s256Challenge = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)

func (req *request) read(query url.Values) (err error) {
	state := query.Get("state")
	if len(state) > maxStateSize || !utf8.ValidString(state) {
		return refusal{"invalid_request", fmt.Sprintf("the state must be text of at most %d bytes", maxStateSize)}
	}
	req.State, req.Challenge = state, query.Get("code_challenge")
	if query.Get("response_type") != "code" {
		return refusal{"unsupported_response_type", "the response_type must be code"}
	}
	if query.Get("code_challenge_method") != "S256" || !s256Challenge.MatchString(req.Challenge) {
		return refusal{"invalid_request", "the application must use PKCE, with the code_challenge_method S256"}
	}
	req.Resource, req.Upstream, err = parseResource(req.Issuer, cmp.Or(query.Get("resource"), req.Issuer+"/mcp"))
	return err
}

// response is the URL that takes an answer to the client.
func (req *request) response(answer url.Values) string {
	answer.Set("iss", req.Issuer)
	if req.State != "" {
		answer.Set("state", req.State)
	}
	if strings.Contains(req.Redirect, "?") {
		return req.Redirect + "&" + answer.Encode()
	}
	return req.Redirect + "?" + answer.Encode()
}

// decide takes the consent page's form.
func (s *Server) decide(w http.ResponseWriter, r *http.Request) error {
	req, err := s.submitted(r)
	if err != nil {
		return err
	}
	answer := url.Values{"error": {"access_denied"}}
	if r.PostForm.Get("decision") != "deny" {
		grant, problem, err := s.consenting(r, req, strings.TrimSpace(r.PostForm.Get("token")))
		if err != nil {
			return err
		}
		if grant == nil {
			show(w, http.StatusForbidden, consentPage(req, r.PostForm.Get("request"), problem))
			return nil
		}
		code, err := s.approve(r, req, grant)
		if err != nil {
			return err
		}
		answer = url.Values{"code": {code}}
	}
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Location", req.response(answer))
	w.WriteHeader(http.StatusSeeOther) // a 307 would post the grant's token to the client
	return nil
}

// submitted is the request in a form that came from the consent page itself.
func (s *Server) submitted(r *http.Request) (*request, error) {
	issuer := s.issuer(r)
	// A proxy may have changed the Host with which the check compares the Origin.
	if r.Header.Get("Origin") != issuer && http.NewCrossOriginProtection().Check(r) != nil {
		return nil, refusal{"invalid_request", "the form was sent from another site"}
	}
	var req request
	if r.ParseForm() != nil || !s.signer.open(requestKind, r.PostForm.Get("request"), &req) || req.Issuer != issuer || !s.Now().Before(req.Expires) {
		return nil, refusal{"invalid_request", "this page has expired; connect again from the application"}
	}
	return &req, nil
}

// consenting finds the grant, or has a problem that the person can correct. Only a
// grant's own token counts, so that an issued token cannot beget others.
func (s *Server) consenting(r *http.Request, req *request, token string) (g *grant.Grant, problem string, err error) {
	g, err = s.Grants.Authenticate(token)
	if errors.Is(err, grant.ErrBadToken) {
		s.BadToken(r, err)
		return nil, err.Error(), nil
	}
	if err == nil && req.Upstream != "" && req.Upstream != g.Upstream {
		return nil, "that token's grant is for another upstream", nil
	}
	return g, "", err
}

// approve gives out no code unless the consent is on record.
func (s *Server) approve(r *http.Request, req *request, grant *grant.Grant) (string, error) {
	if !s.mayWrite(grant) {
		return "", errTooFast
	}
	code, err := s.startFamily(r.Context(), req, grant)
	if err != nil {
		return "", err
	}
	detail := fmt.Sprintf("client %q, redirect to %s, resource %s", req.Name, parseRedirect(req.Redirect).Host, req.Resource)
	return code, s.note(r, "oauth.consent", grant, detail)
}

func (s *Server) note(r *http.Request, action string, grant *grant.Grant, detail string) error {
	address := s.Config().ClientAddress(r.RemoteAddr, r.Header["X-Forwarded-For"])
	return s.Note(&audit.Act{Actor: address, Action: action, Subject: grant.Name, Detail: detail})
}
