package compat_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

var keepData = flag.String("keep-data", "", "write a data folder to this new folder under testdata/compat")

const (
	compatDir    = harness.Repository + "/testdata/compat"
	keptWindow   = 366 * 24 * time.Hour // the longest that a policy may have
	keptPins     = "sandbox.pins.json"
	keptTools    = `{"tools":[{"name":"make","inputSchema":{}},{"name":"run","inputSchema":{}},{"name":"limited","inputSchema":{}},{"name":"risky","inputSchema":{}}%s]}`
	keptRedirect = "http://127.0.0.1/callback"
	keptPolicy   = `{"version": "1", "default": "allow",
		"tools": {"limited": {"rate_limit": {"max": 2, "window": 31622400}}, "risky": {"action": "require_approval"}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "run", "id": "args.name"}], "caps": [{"max": 1}]}}}`
	// Lifetimes are a century. The origin is fixed, since OAuth tokens are bound to it.
	keptTables = `[admin]
listen = "127.0.0.1:0"
[approvals]
hold = "50ms"
expiry = "36500d"
[oauth]
enabled = true
public_url = "https://localhost"
refresh_lifetime = "36500d"
[bounds]
audit_age = "36500d"`
)

// remembered is what clients and operators hold outside a kept data folder.
type remembered struct {
	Written                               time.Time
	CreatedToken, RevokedToken            string
	ApprovalID, OAuthClient, OAuthRefresh string
	AuditHead, DenialID                   string
	Decisions                             int
}

func prepareKept(t *testing.T) *harness.Gateway {
	return harness.Prepare(t, harness.Setup{Policy: keptPolicy, OverHTTP: true, Upstream: fmt.Sprintf("pins = %q", keptPins), Tables: keptTables})
}

func TestCompatKeptDataIsServed(t *testing.T) {
	t.Parallel()
	folders, _ := filepath.Glob(compatDir + "/data-*")
	if len(folders) == 0 {
		t.Fatal("no data folder is kept")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			g := prepareKept(t)
			g.Write(filesUnder(t, folder))
			servesAllOf(g, folder)
		})
		t.Run(filepath.Base(folder)+" from its backup", func(t *testing.T) {
			g := prepareKept(t)
			g.Write(filesUnder(t, folder))
			assert.Must(t, os.RemoveAll(g.Path("data")))
			g.Run("restore", "backup.tar.gz").Exits(0)
			g.Run("unfreeze", "--restored").Exits(0, "Lifted")
			servesAllOf(g, folder)
		})
	}
}

func servesAllOf(g *harness.Gateway, folder string) {
	t := g.T
	var kept remembered
	assert.Must(t, json.Unmarshal([]byte(harness.ReadFile(t, folder, "remembered.json")), &kept))
	g.Upstream.AnswerWith(t, "tools/list", fmt.Sprintf(keptTools, `,{"name":"added","inputSchema":{}}`))
	g.Start()

	g.Run("audit", "verify", "--head", kept.AuditHead).Exits(0)
	g.Run("audit", "show", kept.DenialID).Exits(0, "not_owner", "created")
	g.Run("audit", "list", "--acts").Exits(0, "grant.create", "grant.revoke", "oauth.consent")
	assert.Equal(t, "decisions", len(g.Decisions()), kept.Decisions)

	with := func(token string) harness.Client {
		return g.WithToken(strings.TrimSpace(token)).Trusting(harness.ReadFile(t, folder, "data/ca.pem"))
	}
	alice, created := with(harness.ReadFile(t, folder, "data/alice.token")), with(kept.CreatedToken)
	with(kept.RevokedToken).Call("limited", `{}`).HasStatus(http.StatusUnauthorized)
	with(harness.ReadFile(t, folder, "data/bob.token")).Call("limited", `{}`).HasStatus(http.StatusUnauthorized, "revoked")
	g.Run("grant", "list", "--json").Exits(0, `"team"`, `"ml"`)

	alice.Call("added", `{}`).Denied("tool_changed")
	alice.Call("run", `{"name":"demo"}`).Allowed()
	alice.Call("make", `{"name":"second"}`).Denied("capacity_reached")
	created.Call("run", `{"name":"demo"}`).Denied("not_owner")

	created.Call("limited", `{}`).Allowed()
	switch age, last := time.Since(kept.Written), created.Call("limited", `{}`); {
	case age < keptWindow-time.Hour:
		last.Denied("rate_limited")
	case age > keptWindow+keptWindow/50: // quota may return 2% late
		last.Allowed()
	}

	assert.Equal(t, "the waiting call", g.AwaitWaiting(), kept.ApprovalID)
	g.Approve(kept.ApprovalID)
	alice.Call("risky", `{"n":1}`).Allowed()

	tokens := oauthTokens(alice, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {kept.OAuthRefresh}, "client_id": {kept.OAuthClient}})
	with(tokens.Access).Call("run", `{"name":"demo"}`).Allowed()
}

// TestCompatKeepData writes what TestCompatKeptDataIsServed reads.
func TestCompatKeepData(t *testing.T) {
	if *keepData == "" {
		t.Skip("runs only with -keep-data NAME")
	}
	g := prepareKept(t)
	g.Upstream.AnswerWith(t, "tools/list", fmt.Sprintf(keptTools, ""))
	g.Run("pin").Exits(0)
	g.Start()
	kept := fillData(g)
	g.Stop()
	assert.Must(t, os.Remove(g.Path("data/cache")))
	assert.Must(t, os.Rename(g.Path("data/serve.log"), g.Path("serve.log")))
	defer func() { assert.Must(t, os.Rename(g.Path("serve.log"), g.Path("data/serve.log"))) }()
	var verified struct{ Head string }
	g.Run("audit", "verify", "--json").Decode(&verified)
	kept.AuditHead, kept.Decisions = verified.Head, len(g.Decisions())
	g.Run("backup", "backup.tar.gz").Exits(0)

	text, err := json.MarshalIndent(kept, "", "  ")
	assert.Must(t, err)
	out := &harness.Gateway{T: t, Dir: filepath.Join(compatDir, *keepData)}
	assert.Must(t, os.Mkdir(out.Dir, 0o700)) // a kept folder is never replaced
	assert.Must(t, os.CopyFS(out.Path("data"), os.DirFS(g.Path("data"))))
	out.Write(harness.Files{"remembered.json": string(text) + "\n", keptPins: g.Read(keptPins), "backup.tar.gz": g.Read("backup.tar.gz")})
}

// fillData manages grants by the admin API, since commands record the system user's name.
func fillData(g *harness.Gateway) remembered {
	kept := remembered{Written: time.Now().UTC().Truncate(time.Second)}
	admin := g.WithToken(strings.TrimSpace(g.Read("data/admin.token")))
	admin.URL = strings.TrimSpace(g.Read("data/admin-url"))
	create := func(name string) string {
		var grant struct{ Token string }
		decodeSuccess(admin.At("/api/v1/grants").Post(`{"name":"`+name+`","upstream":"sandbox","labels":{"team":"ml"}}`), &grant)
		return grant.Token
	}
	kept.CreatedToken, kept.RevokedToken = create("created"), create("revoked")
	admin.At("/api/v1/grants/revoked/revoke").Post("").HasStatus(http.StatusOK)
	admin.At("/api/v1/grants/bob/revoke").Post("").HasStatus(http.StatusOK)

	alice, created := g.As("alice"), g.WithToken(kept.CreatedToken)
	harness.Eventually(g.T, "the created grant has spent half its quota", func() bool { return created.Call("limited", `{}`).OK() })
	alice.Call("make", `{"name":"demo"}`).Allowed()
	kept.DenialID = created.Call("run", `{"name":"demo"}`).Denied("not_owner").Decision.ID
	kept.ApprovalID = alice.Call("risky", `{"n":1}`).Pending()
	kept.OAuthClient, kept.OAuthRefresh = oauthConsent(alice, strings.TrimSpace(g.Read("data/alice.token")))
	return kept
}

// oauthConsent registers a client and lets it use a grant.
func oauthConsent(c harness.Client, grantToken string) (clientID, refreshToken string) {
	var registered struct {
		ID string `json:"client_id"`
	}
	decodeSuccess(c.At("/oauth/register").Post(`{"client_name":"kept","redirect_uris":["`+keptRedirect+`"]}`), &registered)
	verifier := strings.Repeat("v", 43)
	challenge := sha256.Sum256([]byte(verifier))
	page := c.At("/oauth/authorize?" + url.Values{"response_type": {"code"}, "client_id": {registered.ID}, "redirect_uri": {keptRedirect},
		"code_challenge_method": {"S256"}, "code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}}.Encode()).Get().HasStatus(http.StatusOK)
	signed := regexp.MustCompile(`name="request" value="([^"]+)"`).FindStringSubmatch(page.Body)[1]
	back, err := url.Parse(postOAuthForm(c, "authorize", url.Values{"request": {signed}, "token": {grantToken}, "decision": {"allow"}}).Header.Get("Location"))
	assert.Must(c.T, err)
	return registered.ID, oauthTokens(c, url.Values{"grant_type": {"authorization_code"}, "code": {back.Query().Get("code")},
		"code_verifier": {verifier}, "client_id": {registered.ID}, "redirect_uri": {keptRedirect}}).Refresh
}

type oauthTokenPair struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
}

func oauthTokens(c harness.Client, form url.Values) (tokens oauthTokenPair) {
	c.T.Helper()
	decodeSuccess(postOAuthForm(c, "token", form), &tokens)
	return tokens
}

func postOAuthForm(c harness.Client, route string, form url.Values) harness.Answer {
	return c.At("/oauth/"+route).With("Authorization", "").With("Content-Type", "application/x-www-form-urlencoded").Post(form.Encode())
}

func decodeSuccess(a harness.Answer, into any) {
	a.T.Helper()
	a.Expect(a.Status/100 == 2, "a success", "", nil)
	assert.Must(a.T, json.Unmarshal([]byte(a.Body), into))
}

func filesUnder(t testing.TB, dir string) harness.Files {
	all := harness.Files{}
	assert.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = harness.ReadFile(t, dir, name)
		}
		return err
	}))
	return all
}
