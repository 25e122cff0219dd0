package main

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
)

var keepData = flag.String("keep-data", "", "write a data folder to this new folder under testdata/compat")

const (
	compatDir    = repository + "/testdata/compat"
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

func prepareKept(t *testing.T) *gateway {
	return prepare(t, setup{policy: keptPolicy, overHTTP: true, upstream: fmt.Sprintf("pins = %q", keptPins), tables: keptTables})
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
			g.write(filesUnder(t, folder))
			g.servesAllOf(folder)
		})
		t.Run(filepath.Base(folder)+" from its backup", func(t *testing.T) {
			g := prepareKept(t)
			g.write(filesUnder(t, folder))
			must(t, os.RemoveAll(g.path("data")))
			g.run("restore", "backup.tar.gz").exits(0)
			g.run("unfreeze", "--restored").exits(0, "Lifted")
			g.servesAllOf(folder)
		})
	}
}

func (g *gateway) servesAllOf(folder string) {
	t := g.t
	var kept remembered
	must(t, json.Unmarshal([]byte(readFile(t, folder, "remembered.json")), &kept))
	g.upstream.answerWith(t, "tools/list", fmt.Sprintf(keptTools, `,{"name":"added","inputSchema":{}}`))
	g.start()

	g.run("audit", "verify", "--head", kept.AuditHead).exits(0)
	g.run("audit", "show", kept.DenialID).exits(0, "not_owner", "created")
	g.run("audit", "list", "--acts").exits(0, "grant.create", "grant.revoke", "oauth.consent")
	equal(t, "decisions", len(g.decisions()), kept.Decisions)

	with := func(token string) client {
		return g.withToken(strings.TrimSpace(token)).trusting(readFile(t, folder, "data/ca.pem"))
	}
	alice, created := with(readFile(t, folder, "data/alice.token")), with(kept.CreatedToken)
	with(kept.RevokedToken).call("limited", `{}`).hasStatus(http.StatusUnauthorized)
	with(readFile(t, folder, "data/bob.token")).call("limited", `{}`).hasStatus(http.StatusUnauthorized, "revoked")
	g.run("grant", "list", "--json").exits(0, `"team"`, `"ml"`)

	alice.call("added", `{}`).denied("tool_changed")
	alice.call("run", `{"name":"demo"}`).allowed()
	alice.call("make", `{"name":"second"}`).denied("capacity_reached")
	created.call("run", `{"name":"demo"}`).denied("not_owner")

	created.call("limited", `{}`).allowed()
	switch age, last := time.Since(kept.Written), created.call("limited", `{}`); {
	case age < keptWindow-time.Hour:
		last.denied("rate_limited")
	case age > keptWindow+keptWindow/50: // quota may return 2% late
		last.allowed()
	}

	equal(t, "the waiting call", g.awaitWaiting(), kept.ApprovalID)
	g.approve(kept.ApprovalID)
	alice.call("risky", `{"n":1}`).allowed()

	tokens := alice.oauthTokens(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {kept.OAuthRefresh}, "client_id": {kept.OAuthClient}})
	with(tokens.Access).call("run", `{"name":"demo"}`).allowed()
}

// TestCompatKeepData writes what TestCompatKeptDataIsServed reads.
func TestCompatKeepData(t *testing.T) {
	if *keepData == "" {
		t.Skip("runs only with -keep-data NAME")
	}
	g := prepareKept(t)
	g.upstream.answerWith(t, "tools/list", fmt.Sprintf(keptTools, ""))
	g.run("pin").exits(0)
	g.start()
	kept := g.fillData()
	g.stop()
	must(t, os.Remove(g.path("data/cache")))
	must(t, os.Rename(g.path("data/serve.log"), g.path("serve.log")))
	defer func() { must(t, os.Rename(g.path("serve.log"), g.path("data/serve.log"))) }()
	var verified struct{ Head string }
	g.run("audit", "verify", "--json").decode(&verified)
	kept.AuditHead, kept.Decisions = verified.Head, len(g.decisions())
	g.run("backup", "backup.tar.gz").exits(0)

	text, err := json.MarshalIndent(kept, "", "  ")
	must(t, err)
	out := &gateway{t: t, dir: filepath.Join(compatDir, *keepData)}
	must(t, os.Mkdir(out.dir, 0o700)) // a kept folder is never replaced
	must(t, os.CopyFS(out.path("data"), os.DirFS(g.path("data"))))
	out.write(files{"remembered.json": string(text) + "\n", keptPins: g.read(keptPins), "backup.tar.gz": g.read("backup.tar.gz")})
}

// fillData manages grants by the admin API, since commands record the system user's name.
func (g *gateway) fillData() remembered {
	kept := remembered{Written: time.Now().UTC().Truncate(time.Second)}
	admin := g.withToken(strings.TrimSpace(g.read("data/admin.token")))
	admin.url = strings.TrimSpace(g.read("data/admin-url"))
	create := func(name string) string {
		var grant struct{ Token string }
		admin.at("/api/v1/grants").post(`{"name":"` + name + `","upstream":"sandbox","labels":{"team":"ml"}}`).decodeSuccess(&grant)
		return grant.Token
	}
	kept.CreatedToken, kept.RevokedToken = create("created"), create("revoked")
	admin.at("/api/v1/grants/revoked/revoke").post("").hasStatus(http.StatusOK)
	admin.at("/api/v1/grants/bob/revoke").post("").hasStatus(http.StatusOK)

	alice, created := g.as("alice"), g.withToken(kept.CreatedToken)
	eventually(g.t, "the created grant has spent half its quota", func() bool { return created.call("limited", `{}`).ok() })
	alice.call("make", `{"name":"demo"}`).allowed()
	kept.DenialID = created.call("run", `{"name":"demo"}`).denied("not_owner").decision.ID
	kept.ApprovalID = alice.call("risky", `{"n":1}`).pending()
	kept.OAuthClient, kept.OAuthRefresh = alice.oauthConsent(strings.TrimSpace(g.read("data/alice.token")))
	return kept
}

// oauthConsent registers a client and lets it use a grant.
func (c client) oauthConsent(grantToken string) (clientID, refreshToken string) {
	var registered struct {
		ID string `json:"client_id"`
	}
	c.at("/oauth/register").post(`{"client_name":"kept","redirect_uris":["` + keptRedirect + `"]}`).decodeSuccess(&registered)
	verifier := strings.Repeat("v", 43)
	challenge := sha256.Sum256([]byte(verifier))
	page := c.at("/oauth/authorize?" + url.Values{"response_type": {"code"}, "client_id": {registered.ID}, "redirect_uri": {keptRedirect},
		"code_challenge_method": {"S256"}, "code_challenge": {base64.RawURLEncoding.EncodeToString(challenge[:])}}.Encode()).get().hasStatus(http.StatusOK)
	signed := regexp.MustCompile(`name="request" value="([^"]+)"`).FindStringSubmatch(page.body)[1]
	back, err := url.Parse(c.postOAuthForm("authorize", url.Values{"request": {signed}, "token": {grantToken}, "decision": {"allow"}}).header.Get("Location"))
	must(c.t, err)
	return registered.ID, c.oauthTokens(url.Values{"grant_type": {"authorization_code"}, "code": {back.Query().Get("code")},
		"code_verifier": {verifier}, "client_id": {registered.ID}, "redirect_uri": {keptRedirect}}).Refresh
}

type oauthTokenPair struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
}

func (c client) oauthTokens(form url.Values) (tokens oauthTokenPair) {
	c.t.Helper()
	c.postOAuthForm("token", form).decodeSuccess(&tokens)
	return tokens
}

func (c client) postOAuthForm(route string, form url.Values) answer {
	return c.at("/oauth/"+route).with("Authorization", "").with("Content-Type", "application/x-www-form-urlencoded").post(form.Encode())
}

func (a answer) decodeSuccess(into any) {
	a.t.Helper()
	a.expect(a.status/100 == 2, "a success", "", nil)
	must(a.t, json.Unmarshal([]byte(a.body), into))
}

func filesUnder(t testing.TB, dir string) files {
	all := files{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = readFile(t, dir, name)
		}
		return err
	}))
	return all
}
