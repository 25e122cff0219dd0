package oauth

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
)

func TestMetadata(t *testing.T) {
	r := newRig(t, "")
	for _, path := range []string{"/mcp", "/mcp/", "/mcp/box", "/mcp/box/"} {
		r.send("GET", base+resourceMetadataPath+path, "").is(200, `"resource":"`+base+path+`"`, "Allow-Origin: *")
	}
	r.send("GET", base+resourceMetadataPath+"/other", "").is(404)
	r.send("GET", "https://foreign.example"+serverMetadataPath, "").is(403)
	r.send("OPTIONS", base+tokenPath, "").is(204, "Allow-Origin: *", "Allow-Methods: POST")
	r.send("GET", base+tokenPath, "").is(405)
}

func TestConsentPage(t *testing.T) {
	r := newRig(t, "")
	page := r.page(nil).is(200, "&lt;i&gt;App", "<strong>app.example</strong>", "frame-ancestors 'none'", "default-src 'none'")
	if strings.Contains(page.Body.String(), "\u202e") {
		t.Error("the name can reorder the page's text")
	}
	r.submit(page, nil, "Origin", "https://foreign.example").is(400, "another site")
	r.submit(page, url.Values{"request": {r.client}}).is(400, "expired")
	r.submit(page, url.Values{"token": {"wrong"}}).is(403, "not valid", "<form")
	r.submit(page, url.Values{"decision": {"deny"}}).is(303, callback+"?error=access_denied&iss=")
	r.submit(r.page(url.Values{"resource": {base + "/mcp/other"}}), nil).is(403, "another upstream")
	if len(r.stored()) != 0 {
		t.Error("something was stored without a grant's token")
	}
	r.submit(page, url.Values{"token": {r.signIn().field("access_token")}}).is(403)
	r.submit(page, nil, "Origin", base).is(303, callback+"?code=", "&iss="+url.QueryEscape(base), "&state=a%26b")
	r.Note = func(*audit.Act) error { return errors.New("disk full") }
	r.submit(page, nil).is(503)
	r.now = r.now.Add(consentLifetime)
	r.submit(page, nil).is(400, "expired")
}

func TestBadRequestsNeverRedirect(t *testing.T) {
	r := newRig(t, "")
	for _, uri := range []string{callback + "/", callback + "?x", "https://app.example:444/callback", "http://localhost:1/cb?x=1", "http://127.0.0.1:2/other", ""} {
		if strings.Contains(r.page(url.Values{"redirect_uri": {uri}}).is(400, "redirect_uri").Body.String(), "href") {
			t.Errorf("the page links to %q", uri)
		}
	}
	r.submit(r.page(url.Values{"redirect_uri": {"http://127.0.0.1:5555/cb?x=1"}}).is(200, "your own computer"), nil).is(303, "http://127.0.0.1:5555/cb?x=1&code=")
	r.page(url.Values{"client_id": {r.client + "x"}}).is(400, "not registered")
	r.page(url.Values{"state": {"a", "b"}}).is(400, "more than once")
	r.page(url.Values{"code_challenge_method": {"plain"}}).is(400, "error=invalid_request")
	r.page(url.Values{"response_type": {"token"}}).is(400, "error=unsupported_response_type")
	r.page(url.Values{"resource": {"https://foreign.example/mcp"}}).is(400, "error=invalid_target")
	for _, uri := range []string{"http://app.example/", "javascript:alert(1)", "https://a@app.example/", callback + "#x", `https://a.example\\b`, "https://аpp.example/", callback + strings.Repeat("x", maxRedirectsSize)} {
		r.send("POST", base+registerPath, `{"redirect_uris":["`+uri+`"]}`).is(400, "invalid_redirect_uri")
	}
	r.send("POST", base+registerPath, `{"redirect_uris":["`+callback+`"]`+strings.Repeat(" ", maxBodySize)+"}").is(400, "at most")
}

func TestCodesAreBoundAndSingleUse(t *testing.T) {
	r := newRig(t, "")
	code, late := r.code(nil), r.code(nil)
	for name, value := range map[string]string{"code_verifier": challenge, "client_id": r.registered(callback), "redirect_uri": callback + "2", "resource": base + "/mcp/box"} {
		r.redeem(code, url.Values{name: {value}}).is(400, name)
	}
	issued := r.redeem(code, nil).is(200, "no-store")
	r.redeem(issued.field("refresh_token"), nil).is(400, "invalid_grant")
	r.works(issued, base+"/mcp", true)
	r.redeem(code, nil).is(400, "used before")
	r.now = r.now.Add(codeLifetime)
	r.works(issued, base+"/mcp", false)
	r.refresh(issued).is(400, "invalid_grant")
	r.redeem(late, nil).is(400, "invalid_grant")
}

func TestRefreshReuseIsSeenByEveryReplica(t *testing.T) {
	r := newRig(t, "")
	first, bystander := r.signIn(), r.signIn()
	replica, err := New(t.Context(), r.Options)
	must(t, err)
	r.Server = replica
	second := r.refresh(first).is(200)
	r.works(first, base+"/mcp", true)
	third := r.refresh(second).is(200)
	r.works(third, base+"/mcp", true)
	r.refresh(first).is(400, "used before")
	r.now = r.now.Add(recheckAfter)
	r.works(third, base+"/mcp", false)
	r.refresh(third).is(400, "invalid_grant")
	if subject, _ := r.acts.Load("oauth.reuse"); subject != "alice" {
		t.Error("the reuse is not on record")
	}

	var racing sync.WaitGroup
	var winners atomic.Int32
	for range 8 {
		racing.Go(func() {
			if r.refresh(bystander).field("access_token") != "" {
				winners.Add(1)
			}
		})
	}
	if racing.Wait(); winners.Load() != 1 {
		t.Errorf("one refresh token was spent %d times", winners.Load())
	}
}

func TestAccessTokensAreBoundAndExpire(t *testing.T) {
	r := newRig(t, "")
	issued := r.redeem(r.code(url.Values{"resource": {"HTTPS://LOCALHOST:8443/mcp/box/"}}), nil).is(200)
	before, err := r.Store.Version(t.Context(), space)
	must(t, err)
	for target, want := range map[string]bool{base + "/mcp/box": true, base + "/mcp/box/": true, base + "/mcp": false, "https://127.0.0.1:8443/mcp/box": false} {
		r.works(issued, target, want)
	}
	if after, _ := r.Store.Version(t.Context(), space); after != before {
		t.Error("checking a token wrote to the store")
	}
	r.now = r.now.Add(15 * time.Minute)
	r.works(issued, base+"/mcp/box", false)
	issued = r.refresh(issued).is(200)
	r.now = r.now.Add(30 * 24 * time.Hour)
	r.refresh(issued).is(400, "invalid_grant")
	if must(t, r.Sweep(t.Context())); len(r.stored()) != 0 {
		t.Error("an expired family is still stored")
	}
}

func TestTokensDieWithTheirGrant(t *testing.T) {
	for name, end := range map[string]func(*rig) error{
		"revoked": func(r *rig) error { _, err := r.Grants.Revoke(r.t.Context(), "alice"); return err },
		"rotated": func(r *rig) error { _, _, err := r.Grants.Rotate(r.t.Context(), "alice", false); return err },
		"expired": func(*rig) error { time.Sleep(time.Hour); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, "")
				issued, code := r.signIn(), r.code(nil)
				r.works(issued, base+"/mcp", true)
				must(t, end(r))
				time.Sleep(time.Second)
				r.works(issued, base+"/mcp", false)
				r.refresh(issued).is(400, "invalid_grant")
				r.redeem(code, nil).is(400, "invalid_grant")
			})
		})
	}
}

func TestTheStoreIsBoundedAndYieldsNoTokens(t *testing.T) {
	r := newRig(t, "")
	idlest := r.signIn()
	r.now = r.now.Add(time.Second)
	var last reply
	for range maxFamilies {
		last = r.signIn()
	}
	r.refresh(idlest).is(400, "invalid_grant")
	var held ticket
	if !r.signer.open(refreshKind, last.field("refresh_token"), &held) || len(r.stored()) != maxFamilies {
		t.Fatalf("%d families are stored", len(r.stored()))
	}
	if text := fmt.Sprintf("%s", r.stored()); strings.Contains(text, held.Secret) || strings.Contains(text, "toolgate_") {
		t.Error("the store holds a token")
	}
	made := r.mint(accessKind, held.Family, r.now.Add(time.Hour))
	if _, err := r.checkAccess(t.Context(), made); !errors.Is(err, errWithdrawn) {
		t.Errorf("a token made with the stored key gave %v", err)
	}
}

func TestASpentCodeAloneEndsNothing(t *testing.T) {
	r := newRig(t, "")
	code := r.code(nil)
	issued := r.redeem(code, nil).is(200)
	for _, name := range []string{"code_verifier", "client_id"} {
		r.redeem(code, url.Values{name: {""}}).is(400, name)
	}
	r.refresh(issued).is(200)
}

func TestConsentsAndRefreshesArePaced(t *testing.T) {
	r := newRig(t, "")
	first := r.signIn()
	issued := first
	for range writeBurst - 1 {
		issued = r.refresh(issued).is(200)
	}
	r.refresh(issued).is(429, "too many")
	r.submit(r.page(nil), nil).is(429, "too many")
	r.now = r.now.Add(time.Second)
	issued = r.refresh(issued).is(200)
	r.refresh(issued).is(429)
	r.refresh(first).is(400, "used before")
}
