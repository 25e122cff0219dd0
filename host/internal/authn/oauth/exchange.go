package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

var (
	errDead   = refusal{"invalid_grant", "the code or refresh token is unknown, expired or withdrawn; authorize again"}
	errReused = refusal{"invalid_grant", "the code or refresh token was used before, so all tokens from its consent are withdrawn; authorize again"}
)

type tokens struct {
	Access    string `json:"access_token"`
	Type      string `json:"token_type"`
	ExpiresIn int64  `json:"expires_in"`
	Refresh   string `json:"refresh_token"`
}

// offer is a code or refresh token that this server has signed, as a client presents it.
type offer struct {
	ticket
	kind   kind
	hash   string
	client string
	form   url.Values
}

// exchange is the token endpoint.
func (s *Server) exchange(r *http.Request) (any, error) {
	o, err := s.readOffer(r)
	if err != nil {
		return nil, err
	}
	f, g, err := s.standing(r.Context(), o.ticket) // a read, so that dead tokens never queue for a write
	if errors.Is(err, grant.ErrBadToken) {
		return nil, errDead
	} else if err != nil {
		return nil, err
	}
	unspent := f.Next == o.hash
	// A spent refresh token ends its family whatever else is wrong. A spent code alone
	// must not, since it lies in browser histories and logs.
	if unspent || o.kind == codeKind {
		if err := o.check(f, s.issuer(r)); err != nil {
			return nil, err
		}
	}
	if unspent && o.kind == refreshKind && !s.mayWrite(g) { // a code was counted at its consent
		return nil, errTooFast
	}
	issued, err := s.rotate(r.Context(), o)
	if errors.Is(err, errReused) {
		detail := fmt.Sprintf("the tokens sent to %s are withdrawn", parseRedirect(f.Redirect).Host)
		if err := s.note(r, "oauth.reuse", g, detail); err != nil {
			s.Log.Error("an act was not recorded", "action", "oauth.reuse", "error", err)
		}
	}
	return issued, err
}

func (s *Server) readOffer(r *http.Request) (*offer, error) {
	if r.ParseForm() != nil || len(r.PostForm) == 0 {
		return nil, refusal{"invalid_request", fmt.Sprintf("send at most %d bytes of application/x-www-form-urlencoded", maxBodySize)}
	}
	if err := checkSingle(r.PostForm); err != nil {
		return nil, err
	}
	user, _, _ := r.BasicAuth()       // some libraries name even a public client this way
	user, _ = url.QueryUnescape(user) // a malformed one matches no client
	o := &offer{form: r.PostForm, client: cmp.Or(r.PostForm.Get("client_id"), user)}
	var text string
	switch o.form.Get("grant_type") {
	case "authorization_code":
		o.kind, text = codeKind, o.form.Get("code")
	case "refresh_token":
		o.kind, text = refreshKind, o.form.Get("refresh_token")
	default:
		return nil, refusal{"unsupported_grant_type", "the grant_type must be authorization_code or refresh_token"}
	}
	if !s.signer.open(o.kind, text, &o.ticket) {
		return nil, errDead
	}
	o.hash = digest(text)
	return o, nil
}

var validVerifier = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)

// check holds an offer to what was consented to.
func (o *offer) check(f *family, issuer string) error {
	if digest(o.client) != f.Client {
		return refusal{"invalid_grant", "the client_id is not the one that was authorized"}
	}
	if resource, _, _ := parseResource(issuer, cmp.Or(o.form.Get("resource"), f.Resource)); resource != f.Resource {
		return refusal{"invalid_target", "the resource is not the one that was authorized"}
	}
	if o.kind != codeKind {
		return nil
	}
	if cmp.Or(o.form.Get("redirect_uri"), f.Redirect) != f.Redirect {
		return refusal{"invalid_grant", "the redirect_uri is not the one that was authorized"}
	}
	if verifier := o.form.Get("code_verifier"); !validVerifier.MatchString(verifier) || digest(verifier) != f.Challenge {
		return refusal{"invalid_grant", "the code_verifier does not match the code_challenge"}
	}
	return nil
}

// rotate spends an offer for new tokens or, if it was spent before, ends its family.
func (s *Server) rotate(ctx context.Context, o *offer) (*tokens, error) {
	settings, now := s.Config().OAuth, s.Now()
	access := s.mint(accessKind, o.Family, now.Add(settings.AccessLifetime))
	refresh := s.mint(refreshKind, o.Family, time.Time{})
	var verdict error // apart from Update's error, which would undo the deletion
	err := s.Store.Update(context.WithoutCancel(ctx), space, func(tx store.Tx) error {
		f, err := families.Decode(tx.Get(o.Family))
		verdict = nil
		switch {
		case f == nil:
			return cmp.Or[error](err, errDead)
		case f.Next == digest(refresh): // an earlier run of this update was applied
			return nil
		case f.Next != o.hash:
			verdict = errReused
			return tx.Delete(o.Family)
		}
		f.Next, f.Access = digest(refresh), append(f.Access[max(0, len(f.Access)-1):], digest(access))
		f.Used, f.Expires = now, now.Add(max(settings.RefreshLifetime, settings.AccessLifetime))
		return tx.Put(o.Family, rawjson.Encode(f))
	})
	if err := cmp.Or(err, verdict); err != nil {
		return nil, err
	}
	return &tokens{access, "Bearer", int64(settings.AccessLifetime / time.Second), refresh}, nil
}
