package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	builtin = "[upstreams.a]\nbuiltin = \"practice\"\n"
	remote  = "[upstreams.a]\nurl = \"https://example.com/mcp\"\n"
)

func load(t *testing.T, text string) (*Config, diag.Problems) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gateway.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(path)
	problems, ok := errors.AsType[diag.Problems](err)
	if err != nil && !ok {
		t.Fatalf("error is a %T", err)
	}
	return c, problems
}

func TestValuesAndDefaults(t *testing.T) {
	text := `names = ["Gate.Example.com.", "[::1]"]
origins = ["HTTPS://App.example.com:443/"]
bounds = { request_size = "1 mib", response_size = 4096, audit_age = "7D", requests_per_second = 0 }
[upstreams.a]
command = ["node"]
isolation = "Shared"
policy = "p.json"
[grants.zoe]
upstream = "a"
expires = 2030-01-31
[grants.al]
upstream = "a"
policy = "builtin:modal-sandbox"
expires = 2030-01-31T02:00:00+02:00
`
	for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		c, problems := load(t, text)
		if problems != nil {
			t.Fatal(problems)
		}
		u, b, expiry := c.Upstreams["a"], c.Bounds, time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
		for what, ok := range map[string]bool{
			"names":    slices.Equal(c.Names, []string{"gate.example.com", "::1"}),
			"origins":  slices.Equal(c.Origins, []string{"https://app.example.com"}),
			"order":    slices.Equal(c.GrantOrder, []string{"zoe", "al"}),
			"bounds":   b.RequestSize == mib && b.ResponseSize == 4096 && b.AuditAge == 7*day && b.RequestsPerSecond == 0 && b.InFlight == 256,
			"listener": c.Listen == "127.0.0.1:8443" && c.TLS.Mode == TLSLocal,
			"upstream": u.Isolation == IsolateShared && u.Protocol == "" && u.Dir == c.Dir && u.Policy == filepath.Join(c.Dir, "p.json"),
			"token":    c.Grants["al"].TokenFile == filepath.Join(c.Dir, "data", "al.token"),
			"preset":   c.Grants["al"].Policy == "builtin:modal-sandbox",
			"expiry":   c.Grants["al"].Expires.Equal(expiry) && c.Grants["zoe"].Expires.Equal(expiry),
			"position": c.Position("upstreams", "a", "policy").Line == 7 && c.Position("upstreams", "a", "user").Line == 4,
		} {
			if !ok {
				t.Errorf("wrong %s in %+v", what, c)
			}
		}
	}
}

func TestEachMistakeIsOneProblem(t *testing.T) {
	for text, want := range map[string]string{
		`Listen = ":1"`:                                        `:1:1: Listen is an unknown key; did you mean "listen"?`,
		"\n[upstream.a]\nurl = 'x'":                            `:2:1: upstream is an unknown key; did you mean "upstreams"?`,
		builtin + "  polcy = 'p'":                              `:3:3: upstreams.a.polcy is an unknown key; did you mean "policy"?`,
		builtin + "listen = ':1'":                              "move it above",
		"\nbounds = { in_flight = 1, x = 2 }":                  ":2:27: bounds.x is an unknown key",
		"\nbounds.in_flight = 0":                               ":2:8: bounds.in_flight is 0",
		"# nothing":                                            "has no keys",
		"listen = 8443":                                        "listen is a whole number",
		"listen = ':99999'":                                    "not an address and port",
		"listen = ':1'\ntls.mode = 'off'":                      ":2:5: tls.mode is \"off\" while",
		"tls = {mode = 'files', cert_file='c'}":                "key_file is missing",
		"tls.cert_file = 'c'":                                  "has no effect",
		"names = ['example.com:443']":                          "item 1 is not a host name",
		"origins = ['*']":                                      "not an origin",
		"origins = ['https://a.example/x']":                    "not an origin",
		"data_dir = '~/data'":                                  "do not expand",
		"bounds.request_size = '1,5MiB'":                       "must be a size",
		"bounds.request_size = '9GiB'":                         "must be from",
		builtin + "timeout = 30":                               "with its unit",
		builtin + "timeout = '-1s'":                            "above zero",
		builtin + "protocol = '2025'":                          "use one of",
		builtin + "url = 'https://example.com'":                "cannot stand beside",
		builtin + "[grants.g]\nupstream = 'b'":                 `:4:1: grants.g.upstream is "b", which is not declared; did you mean "a"?`,
		builtin + "[grants.g]":                                 ":3:1: grants.g.upstream is missing",
		builtin + "[grants.'../g']\nupstream='a'":              "not a usable name",
		builtin + "[grants]\ng.upstream='a'\nG.upstream='a'":   "also the token file",
		builtin + "[grants.g]\nupstream='a'\nexpires=10:00:00": "must be a date",
		"[upstreams.a]":                                        "names no server",
		"[[upstreams]]":                                        "is a list",
		"upstreams.a.command = 'run SECRET'":                   "must be a list",
		"upstreams.a.command = []":                             "names no program",
		"upstreams.a.url = 'https://u:SECRET@h'":               "user name or password",
		"upstreams.a.url = 'SECRET'":                           "not an HTTP URL",
		remote + "headers = {'A B' = 'SECRET'}":                "not a header name",
		remote + `headers = {A = "SECRET\nB"}`:                 "line break",
		remote + "headers = {A = '${SECRET'}":                  "malformed",
		remote + "headers = {A = SECRET}":                      ":3:16: not valid TOML",
		remote + "headers = {host = 'h'}":                      "set by the gateway",
		"plugins.p.sha256 = 'abc'":                             "64 hex digits",
	} {
		_, problems := load(t, text)
		if len(problems) != 1 || !strings.Contains(problems.Error(), want) || strings.Contains(problems.Error(), "SECRET") {
			t.Errorf("%s\ngot  %v\nwant %s", text, problems, want)
		}
	}
}

func TestProblemsComeTogetherBesideTheConfig(t *testing.T) {
	c, problems := load(t, "zzz = 1\nlisten = 1\n"+builtin+"policy = 'p'\ntimeout = 'soon'")
	if len(problems) != 3 || problems[0].Line != 1 || problems[2].Line != 6 || c.Upstreams["a"].Policy == "" {
		t.Errorf("got %v", problems)
	}
	if _, problems = load(t, "names = ["+strings.Repeat("1,", 5000)+"]"); len(problems) != maxProblems+1 {
		t.Errorf("got %d problems", len(problems))
	}
}

func TestExpand(t *testing.T) {
	c, problems := load(t, remote+"[upstreams.a.headers]\nA = 'x ${SET} $${SET} $SET'\nB = '${UNSET}'\nC = '${LINES}'")
	if problems != nil {
		t.Fatal(problems)
	}
	problems = c.Expand(func(name string) (string, bool) {
		value, ok := map[string]string{"SET": "${UNSET}", "LINES": "SECRET\nb"}[name]
		return value, ok
	})
	if got := c.Upstreams["a"].Headers["A"]; got != "x ${UNSET} ${SET} $SET" {
		t.Errorf("expanded to %q", got)
	}
	if len(problems) != 2 || problems[0].Line != 5 || problems[1].Line != 6 || strings.Contains(problems.Error(), "SECRET") {
		t.Errorf("got %v", problems)
	}
}

func TestServes(t *testing.T) {
	c := &Config{Names: []string{"gate.example"}}
	for host, want := range map[string]bool{
		"GATE.example.:443": true, "localhost": true, "127.0.0.1:1": true, "[::1]": true, "[0::1]:80": true,
		"": false, "x.gate.example": false, "localhost.example": false, "localhost:80@x": false, "localhost..": false,
	} {
		if c.Serves(host) != want {
			t.Errorf("Serves(%q) is %v", host, !want)
		}
	}
}
