package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

type gatewayStatus struct {
	Running bool
	Reload  struct {
		Error        string
		NeedsRestart []string `json:"needs_restart"`
	}
}

func (g *gateway) status() (s gatewayStatus) {
	g.run("status", "--json").decode(&s)
	return s
}

func TestAChangedPolicyAppliesHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "2/hour"}`)})
	alice := g.as("alice").session()
	heard := alice.listen()
	alice.call("run", `{}`).allowed()
	running := background(t, func() answer { return alice.call("run", `{"hold":true}`) })
	g.upstream.awaitCalls(t, 2)

	for _, save := range []struct {
		tool string
		how  func(text string)
	}{
		{"in_place", func(text string) { g.write(files{"policy.json": text}) }},
		{"renamed", func(text string) {
			g.write(files{"draft": text})
			must(t, os.Rename(g.path("draft"), g.path("policy.json")))
		}},
		{"linked", func(text string) {
			g.write(files{"v1/policy.json": text})
			must(t, os.Symlink("v1", g.path("current")))
			must(t, os.Remove(g.path("policy.json")))
			must(t, os.Symlink("current/policy.json", g.path("policy.json")))
		}},
		{"swapped", func(text string) {
			g.write(files{"v2/policy.json": text})
			must(t, os.Symlink("v2", g.path("next")))
			must(t, os.Rename(g.path("next"), g.path("current")))
		}},
	} {
		save.how(denyExcept(`"run": {"rate_limit": "2/hour"}, "` + save.tool + `": {}`))
		eventually(t, save.tool+" is allowed", func() bool { return alice.call(save.tool, `{}`).ok() })
	}

	alice.call("run", `{}`).denied("rate_limited")
	g.upstream.release(t)
	running().allowed()
	equal(t, "processes started", strings.Count(g.log(), "upstream started"), 1)
	g.stop()
	contains(t, heard().body, "notifications/tools/list_changed")
	g.run("status").exits(1, "not running")
}

func TestABadFileLeavesTheOldStateAndShowsInStatus(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {}`)})
	good := g.read("gateway.toml")
	for _, bad := range []struct {
		change files
		want   string
	}{
		{files{"policy.json": denyExcept(`"other": {"limts": []}`)}, "policy.json:1:"},
		{files{"gateway.toml": good + "\n[unclosed"}, "gateway.toml:"},
		{files{"gateway.toml": strings.Replace(good, "policy.json", "missing.json", 1)}, "missing.json"},
	} {
		g.write(bad.change)
		eventually(t, "status names "+bad.want, func() bool { return strings.Contains(g.status().Reload.Error, bad.want) })
		g.as("alice").call("run", `{}`).allowed()
	}
	g.run("status").exits(0, "previous configuration is still served")

	g.write(files{"missing.json": denyExcept(`"other": {}`)})
	eventually(t, "the mended file applies", func() bool { return g.as("alice").call("other", `{}`).ok() })
	g.write(files{"gateway.toml": "names = [\"new.test\"]\n" + g.read("gateway.toml")})
	eventually(t, "status asks for a restart", func() bool { return slices.Contains(g.status().Reload.NeedsRestart, "names") })
	g.as("alice").with("Host", "new.test").call("other", `{}`).hasStatus(403)
	g.kill()
	g.run("status").exits(1, "not running")
}

func TestACreatedGrantsPolicyAndAChangedUpstreamReload(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{files: files{"own.json": denyExcept(`"run": {}`)}})
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), "env.GORACE", "env.WORD = \"old\"\nenv.GORACE", 1)})
	g.start()
	carol := g.withToken(strings.TrimSpace(g.run("grant", "create", "carol", "--upstream", "sandbox", "--policy", "own.json").exits(0).stdout))
	eventually(t, "the grant works", func() bool { return carol.call("run", `{"getenv":"WORD"}`).text == "old" })
	g.write(files{"own.json": denyExcept(`"other": {}`), "gateway.toml": strings.Replace(g.read("gateway.toml"), `"old"`, `"new"`, 1)})
	eventually(t, "both changes apply", func() bool { return carol.call("other", `{"getenv":"WORD"}`).text == "new" })
	carol.call("run", `{}`).denied("tool_denied")
}

// Under either file alice's calls are denied, but her new grant with the old upstream would pass.
func TestNoCallIsJudgedByHalfOfEachConfiguration(t *testing.T) {
	t.Parallel()
	texts, others := files{"strict.json": denyExcept("")}, ""
	for n := range 1000 { // they make the swap take a while
		name := fmt.Sprint("g", n)
		others += fmt.Sprintf("[grants.%s]\nupstream = \"sandbox\"\nlabels = {file = \"first\"}\n", name)
		texts["data/"+name+".token"] = fmt.Sprintf("%032d", n)
	}
	g := prepare(t, setup{tables: others + "[bounds]\nrequests_per_second = 0", files: texts})
	plain := g.read("gateway.toml")
	versions := [2]string{
		strings.Replace(plain, "[grants.alice]\n", "[grants.alice]\npolicy = \"strict.json\"\n", 1),
		strings.NewReplacer("policy.json", "strict.json", "first", "second").Replace(plain),
	}
	g.write(files{"gateway.toml": versions[0]})
	g.start()
	alice := g.as("alice")
	var callers sync.WaitGroup
	var done atomic.Bool
	for range 8 {
		callers.Go(func() {
			for !done.Load() {
				alice.call("run", `{}`)
			}
		})
	}
	for n := 1; n <= 10; n++ {
		g.write(files{"draft": versions[n%2]})
		must(t, os.Rename(g.path("draft"), g.path("gateway.toml")))
		g.signal(syscall.SIGHUP)
		eventually(t, "a reload", func() bool { return strings.Count(g.log(), "msg=reloaded") >= n })
	}
	done.Store(true)
	callers.Wait()
	g.forwarded(0)
}

func TestANewDataFolderWaitsForARestartWithItsTokens(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	alice := g.as("alice")
	g.write(files{"gateway.toml": "data_dir = \"other\"\n" + g.read("gateway.toml")})
	eventually(t, "a reload", func() bool { return strings.Contains(g.log(), "need a restart") })
	alice.call("run", `{}`).allowed()
}

func TestANewResponseSizeReachesARunningUpstream(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[bounds]\nresponse_size = \"64KiB\""})
	g.as("alice").call("run", `{"size":100000}`).failed("response_size")
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), "64KiB", "1MiB", 1)})
	eventually(t, "the reply fits", func() bool { return g.as("alice").call("run", `{"size":100000}`).ok() })
	equal(t, "processes started", strings.Count(g.log(), "upstream started"), 1)
}

func TestAStreamFollowsAChangeOfIsolation(t *testing.T) {
	t.Parallel()
	g := pairing{legacyRevision, legacyRevision, "stdio"}.serve(t, setup{upstream: `isolation = "grant"`})
	alice := newEraClient(g, "alice", legacyRevision)
	stream := alice.subscribe()
	g.write(files{"gateway.toml": strings.Replace(g.read("gateway.toml"), `"grant"`, `"shared"`, 1)})
	eventually(t, "a reload", func() bool { return strings.Contains(g.log(), "msg=reloaded") })
	eventually(t, "an update is heard", func() bool {
		alice.do("", "change").rest().allowed()
		return len(stream.messages) > 0 && strings.Contains(<-stream.messages, "test://a")
	})
}
