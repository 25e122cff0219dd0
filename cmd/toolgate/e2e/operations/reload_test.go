package operations_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

type gatewayStatus struct {
	Running bool
	Reload  struct {
		Error        string
		NeedsRestart []string `json:"needs_restart"`
	}
}

func status(g *harness.Gateway) (s gatewayStatus) {
	g.Run("status", "--json").Decode(&s)
	return s
}

func TestAChangedPolicyAppliesHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "2/hour"}`)})
	alice := g.As("alice").Session()
	heard := alice.Listen()
	alice.Call("run", `{}`).Allowed()
	running := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold":true}`) })
	g.Upstream.AwaitCalls(t, 2)

	for _, save := range []struct {
		tool string
		how  func(text string)
	}{
		{"in_place", func(text string) { g.Write(harness.Files{"policy.json": text}) }},
		{"renamed", func(text string) {
			g.Write(harness.Files{"draft": text})
			assert.Must(t, os.Rename(g.Path("draft"), g.Path("policy.json")))
		}},
		{"linked", func(text string) {
			g.Write(harness.Files{"v1/policy.json": text})
			assert.Must(t, os.Symlink("v1", g.Path("current")))
			assert.Must(t, os.Remove(g.Path("policy.json")))
			assert.Must(t, os.Symlink("current/policy.json", g.Path("policy.json")))
		}},
		{"swapped", func(text string) {
			g.Write(harness.Files{"v2/policy.json": text})
			assert.Must(t, os.Symlink("v2", g.Path("next")))
			assert.Must(t, os.Rename(g.Path("next"), g.Path("current")))
		}},
	} {
		save.how(harness.DenyExcept(`"run": {"rate_limit": "2/hour"}, "` + save.tool + `": {}`))
		harness.Eventually(t, save.tool+" is allowed", func() bool { return alice.Call(save.tool, `{}`).OK() })
	}

	alice.Call("run", `{}`).Denied("rate_limited")
	g.Upstream.Release(t)
	running().Allowed()
	assert.Equal(t, "processes started", strings.Count(g.Log(), "upstream started"), 1)
	g.Stop()
	assert.Contains(t, heard().Body, "notifications/tools/list_changed")
	g.Run("status").Exits(1, "not running")
}

func TestABadFileLeavesTheOldStateAndShowsInStatus(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}`)})
	good := g.Read("gateway.toml")
	for _, bad := range []struct {
		change harness.Files
		want   string
	}{
		{harness.Files{"policy.json": harness.DenyExcept(`"other": {"limts": []}`)}, "policy.json:1:"},
		{harness.Files{"gateway.toml": good + "\n[unclosed"}, "gateway.toml:"},
		{harness.Files{"gateway.toml": strings.Replace(good, "policy.json", "missing.json", 1)}, "missing.json"},
	} {
		g.Write(bad.change)
		harness.Eventually(t, "status names "+bad.want, func() bool { return strings.Contains(status(g).Reload.Error, bad.want) })
		g.As("alice").Call("run", `{}`).Allowed()
	}
	g.Run("status").Exits(0, "previous configuration is still served")

	g.Write(harness.Files{"missing.json": harness.DenyExcept(`"other": {}`)})
	harness.Eventually(t, "the mended file applies", func() bool { return g.As("alice").Call("other", `{}`).OK() })
	g.Write(harness.Files{"gateway.toml": "names = [\"new.test\"]\n" + g.Read("gateway.toml")})
	harness.Eventually(t, "status asks for a restart", func() bool { return slices.Contains(status(g).Reload.NeedsRestart, "names") })
	g.As("alice").With("Host", "new.test").Call("other", `{}`).HasStatus(403)
	g.Kill()
	g.Run("status").Exits(1, "not running")
}

func TestACreatedGrantsPolicyAndAChangedUpstreamReload(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Files: harness.Files{"own.json": harness.DenyExcept(`"run": {}`)}})
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), "env.GORACE", "env.WORD = \"old\"\nenv.GORACE", 1)})
	g.Start()
	carol := g.WithToken(strings.TrimSpace(g.Run("grant", "create", "carol", "--upstream", "sandbox", "--policy", "own.json").Exits(0).Stdout))
	harness.Eventually(t, "the grant works", func() bool { return carol.Call("run", `{"getenv":"WORD"}`).Text == "old" })
	g.Write(harness.Files{"own.json": harness.DenyExcept(`"other": {}`), "gateway.toml": strings.Replace(g.Read("gateway.toml"), `"old"`, `"new"`, 1)})
	harness.Eventually(t, "both changes apply", func() bool { return carol.Call("other", `{"getenv":"WORD"}`).Text == "new" })
	carol.Call("run", `{}`).Denied("tool_denied")
}

// Under either file alice's calls are denied, but her new grant with the old upstream would pass.
func TestNoCallIsJudgedByHalfOfEachConfiguration(t *testing.T) {
	t.Parallel()
	texts, others := harness.Files{"strict.json": harness.DenyExcept("")}, ""
	for n := range 1000 { // they make the swap take a while
		name := fmt.Sprint("g", n)
		others += fmt.Sprintf("[grants.%s]\nupstream = \"sandbox\"\nlabels = {file = \"first\"}\n", name)
		texts["data/"+name+".token"] = fmt.Sprintf("%032d", n)
	}
	g := harness.Prepare(t, harness.Setup{Tables: others + "[bounds]\nrequests_per_second = 0", Files: texts})
	plain := g.Read("gateway.toml")
	versions := [2]string{
		strings.Replace(plain, "[grants.alice]\n", "[grants.alice]\npolicy = \"strict.json\"\n", 1),
		strings.NewReplacer("policy.json", "strict.json", "first", "second").Replace(plain),
	}
	g.Write(harness.Files{"gateway.toml": versions[0]})
	g.Start()
	alice := g.As("alice")
	var callers sync.WaitGroup
	var done atomic.Bool
	for range 8 {
		callers.Go(func() {
			for !done.Load() {
				alice.Call("run", `{}`)
			}
		})
	}
	for n := 1; n <= 10; n++ {
		g.Write(harness.Files{"draft": versions[n%2]})
		assert.Must(t, os.Rename(g.Path("draft"), g.Path("gateway.toml")))
		g.Signal(syscall.SIGHUP)
		harness.Eventually(t, "a reload", func() bool { return strings.Count(g.Log(), "msg=reloaded") >= n })
	}
	done.Store(true)
	callers.Wait()
	g.Forwarded(0)
}

func TestANewDataFolderWaitsForARestartWithItsTokens(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	alice := g.As("alice")
	g.Write(harness.Files{"gateway.toml": "data_dir = \"other\"\n" + g.Read("gateway.toml")})
	harness.Eventually(t, "a reload", func() bool { return strings.Contains(g.Log(), "need a restart") })
	alice.Call("run", `{}`).Allowed()
}

func TestANewResponseSizeReachesARunningUpstream(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[bounds]\nresponse_size = \"64KiB\""})
	g.As("alice").Call("run", `{"size":100000}`).Failed("response_size")
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), "64KiB", "1MiB", 1)})
	harness.Eventually(t, "the reply fits", func() bool { return g.As("alice").Call("run", `{"size":100000}`).OK() })
	assert.Equal(t, "processes started", strings.Count(g.Log(), "upstream started"), 1)
}

func TestAStreamFollowsAChangeOfIsolation(t *testing.T) {
	t.Parallel()
	g := harness.Pairing{Client: harness.LegacyRevision, Server: harness.LegacyRevision, Transport: "stdio"}.Serve(t, harness.Setup{Upstream: `isolation = "grant"`})
	alice := harness.NewEraClient(g, "alice", harness.LegacyRevision)
	stream := alice.Subscribe()
	g.Write(harness.Files{"gateway.toml": strings.Replace(g.Read("gateway.toml"), `"grant"`, `"shared"`, 1)})
	harness.Eventually(t, "a reload", func() bool { return strings.Contains(g.Log(), "msg=reloaded") })
	harness.Eventually(t, "an update is heard", func() bool {
		alice.Do("", "change").Rest().Allowed()
		return len(stream.Messages) > 0 && strings.Contains(<-stream.Messages, "test://a")
	})
}
