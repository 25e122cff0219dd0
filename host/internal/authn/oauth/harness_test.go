package oauth

import (
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	base     = "https://localhost:8443"
	callback = "https://app.example/callback"
	// The example in RFC 7636.
	verifier  = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
	challenge = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
)

// rig is a Server with a grant and a registered client, called without a network.
type rig struct {
	*Server
	t             testing.TB
	token, client string
	now           time.Time
	acts          sync.Map
}

func newRig(t testing.TB, keys string) *rig {
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "gateway.toml"), []byte("[upstreams.box]\nbuiltin = 'practice'\n[oauth]\nenabled = true\n"+keys))
	must(t, err)
	records, err := store.Scratch()
	must(t, err)
	t.Cleanup(func() { records.Close() })
	r := &rig{t: t, now: time.Now()}
	log := slog.New(slog.DiscardHandler)
	grants, err := grant.New(grant.Options{Store: records, Log: log})
	must(t, err)
	must(t, grants.Follow(t.Context()))
	t.Cleanup(grants.Close)
	_, r.token, err = grants.Create(t.Context(), grant.Grant{Name: "alice", Upstream: "box", Expires: time.Now().Add(time.Hour)})
	must(t, err)
	r.Server, err = New(t.Context(), Options{
		Config: func() *config.Config { return cfg }, Store: records, Grants: grants, Log: log,
		BadToken: func(*http.Request, error) {},
		Now:      func() time.Time { return r.now },
		Note:     func(act *audit.Act) error { r.acts.Store(act.Action, act.Subject); return nil },
	})
	must(t, err)
	r.client = r.registered(callback, "http://127.0.0.1:1/cb?x=1")
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type reply struct {
	*httptest.ResponseRecorder
	t testing.TB
}

// is asserts the status, and that the headers or the body have each part.
func (r reply) is(status int, parts ...string) reply {
	r.t.Helper()
	var text strings.Builder
	must(r.t, r.Header().Write(&text))
	text.WriteString(r.Body.String())
	if r.Code != status {
		r.t.Fatalf("status %d, want %d:\n%s", r.Code, status, &text)
	}
	for _, part := range parts {
		if !strings.Contains(text.String(), part) {
			r.t.Fatalf("no %q in:\n%s", part, &text)
		}
	}
	return r
}

func (r reply) field(name string) string {
	var body map[string]any
	must(r.t, json.Unmarshal(r.Body.Bytes(), &body))
	text, _ := body[name].(string)
	return text
}

func (r *rig) send(method, target, body string, header ...string) reply {
	request, w := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	if !r.Handle(w, request) {
		w.Code = http.StatusNotFound
	}
	return reply{w, r.t}
}

func (r *rig) registered(redirects ...string) string {
	body, err := json.Marshal(client{"<i>App\u202e", redirects})
	must(r.t, err)
	return r.send("POST", base+registerPath, string(body)).is(201).field("client_id")
}

func with(values, changes url.Values) string {
	maps.Copy(values, changes)
	return values.Encode()
}

func (r *rig) page(changes url.Values) reply {
	return r.send("GET", base+authorizePath+"?"+with(url.Values{
		"client_id": {r.client}, "redirect_uri": {callback}, "response_type": {"code"}, "state": {"a&b"},
		"code_challenge": {challenge}, "code_challenge_method": {"S256"}, "resource": {base + "/mcp"},
	}, changes), "")
}

func (r *rig) submit(page reply, changes url.Values, header ...string) reply {
	signed := regexp.MustCompile(`name="request" value="([^"]+)"`).FindStringSubmatch(page.Body.String())[1]
	return r.send("POST", base+authorizePath, with(url.Values{"request": {signed}, "token": {r.token}, "decision": {"allow"}}, changes), header...)
}

func (r *rig) code(changes url.Values) string {
	location, err := url.Parse(r.submit(r.page(changes).is(200), nil).is(303).Header().Get("Location"))
	must(r.t, err)
	return location.Query().Get("code")
}

func (r *rig) redeem(code string, changes url.Values) reply {
	return r.send("POST", base+tokenPath, with(url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "client_id": {r.client}, "redirect_uri": {callback}, "code_verifier": {verifier},
	}, changes))
}

func (r *rig) signIn() reply { return r.redeem(r.code(nil), nil).is(200) }

func (r *rig) refresh(issued reply) reply {
	return r.send("POST", base+tokenPath, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {issued.field("refresh_token")}, "client_id": {r.client}}.Encode())
}

func (r *rig) works(issued reply, target string, want bool) {
	r.t.Helper()
	if _, err := r.Authenticate(httptest.NewRequest(http.MethodPost, target, nil), issued.field("access_token")); (err == nil) != want {
		r.t.Fatalf("at %s the access token should work: %t; error: %v", target, want, err)
	}
}

func (r *rig) stored() map[string][]byte {
	records, err := r.Store.List(r.t.Context(), space, "")
	must(r.t, err)
	return records
}
