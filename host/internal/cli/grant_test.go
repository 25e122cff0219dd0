package cli

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func enterGrantFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"gateway.toml": "[upstreams.sandbox]\nbuiltin = 'practice'\n[grants.alice]\nupstream = 'sandbox'\ntoken_file = 'alice.token'\n",
		"good.json":    `{"version": "1", "default": "deny"}`,
		"bad.json":     `{"version": "1", "default": "maybe"}`,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func runGrant(t *testing.T, status int, line string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if got := Run(strings.Fields("grant "+line), nil, &out, &errs); got != status {
		t.Fatalf("grant %s: exit %d, want %d\n%s", line, got, status, &errs)
	}
	return out.String(), errs.String()
}

func grantOutput[T any](t *testing.T, line string) (value T) {
	t.Helper()
	out, _ := runGrant(t, 0, line+" --json")
	if err := json.Unmarshal([]byte(out), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func followGrants(t *testing.T) *grant.Directory {
	cfg, err := config.Load("gateway.toml")
	if err != nil {
		t.Fatal(err)
	}
	s, err := store.Open(cfg.DataDir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	d, err := grant.New(grant.Options{Store: s, Declared: cfg.Grants, Log: slog.New(slog.DiscardHandler)})
	if err == nil {
		err = d.Follow(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func TestGrantCommandsReachAGatewayThroughTheStore(t *testing.T) {
	enterGrantFolder(t)
	synctest.Test(t, func(t *testing.T) {
		runGrant(t, 0, "revoke alice") // before any gateway has run
		d := followGrants(t)
		works := func(token string, want bool) {
			t.Helper()
			time.Sleep(time.Second)
			if _, err := d.Authenticate(strings.TrimSpace(token)); (err == nil) != want {
				t.Fatalf("Authenticate: %v", err)
			}
		}
		first, _ := runGrant(t, 0, "create bob --upstream sandbox")
		works(first, true)
		second := grantOutput[grant.View](t, "rotate bob").Token
		works(first, false)
		works(second, true)
		runGrant(t, 0, "revoke bob")
		works(second, false)

		token, _ := grant.ReadToken("alice.token")
		works(token, false)
		runGrant(t, 1, "rotate alice")
		runGrant(t, 0, "rotate alice --reinstate")
		token, _ = grant.ReadToken("alice.token")
		works(token, true)
	})
}

func TestGrantListShowsAllButTokens(t *testing.T) {
	enterGrantFolder(t)
	made := grantOutput[grant.View](t, "create bob --upstream sandbox --policy good.json --label team=a,b=c --expires 30d")
	list := grantOutput[[]grant.View](t, "list")
	if len(list) != 2 || !list[0].Declared {
		t.Fatalf("%+v", list)
	}
	if bob := list[1]; bob.Token != "" || bob.ID != made.ID || !filepath.IsAbs(bob.Policy) || bob.Labels["team"] != "a,b=c" ||
		time.Until(bob.Expires).Round(time.Hour) != 30*24*time.Hour {
		t.Fatalf("%+v", bob)
	}
	if table, _ := runGrant(t, 0, "list"); !strings.Contains(table, "team=a,b=c") || strings.Contains(table, made.Token) {
		t.Fatal(table)
	}
}

func TestGrantRefusals(t *testing.T) {
	enterGrantFolder(t)
	runGrant(t, 0, "create bob --upstream sandbox")
	const create = "create x --upstream sandbox "
	for _, c := range []struct {
		status     int
		line, says string
	}{
		{1, "create x --upstream sandbx", `did you mean "sandbox"`},
		{1, "create bob --upstream sandbox", "already exists"},
		{1, "create alice --upstream sandbox", "declared in"},
		{1, "create ../x --upstream sandbox", "cannot name a grant"},
		{1, create + "--policy bad.json", "bad.json:1:"},
		{1, create + "--policy none.json", "none.json"},
		{1, create + "--expires 2001-01-01", "already passed"},
		{1, create + "--label =v", "cannot name a label"},
		{1, "rotate nobody", "no grant"},
		{1, "revoke nobody", "no grant"},
		{2, "create x", "upstream"},
		{2, create + "--expires soon", "30d"},
		{2, create + "--expires=", "30d"},
		{2, create + "--expires 999999d", "30d"},
		{2, create + "--policy=", "empty"},
		{2, create + "--label team", "KEY=VALUE"},
		{2, create + "--label a=1 --label a=2", "twice"},
	} {
		if out, errs := runGrant(t, c.status, c.line); out != "" || !strings.Contains(errs, c.says) {
			t.Errorf("grant %s printed %q and %q, want %q", c.line, out, errs, c.says)
		}
	}
	if list := grantOutput[[]grant.View](t, "list"); len(list) != 2 {
		t.Errorf("a refused command left a grant: %+v", list)
	}
}
