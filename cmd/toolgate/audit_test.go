package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestAuditHasNamesButNoValues(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {}`)})
	const arguments = `{"password": "correct horse"}`
	g.as("alice").call("run", arguments).allowed("correct horse")
	id := g.as("bob").call("other", arguments).denied("tool_denied").decision.ID

	records := g.decisions()
	if len(records) != 2 {
		t.Fatalf("want two decisions, got %+v", records)
	}
	names := []string{"password"}
	equal(t, "the first", fmt.Sprint(records[0]), fmt.Sprint(record{records[0].ID, "alice", "sandbox", "run", "allow", "", records[0].Rule, "", names}))
	equal(t, "the second", fmt.Sprint(records[1]), fmt.Sprint(record{id, "bob", "sandbox", "other", "deny", "tool_denied", "/default", "", names}))
	g.run("audit", "show", id).exits(0, "tool_denied", "password", "policy.json")
	lacks(t, g.run("audit", "list", "--decision", "deny").exits(0, id).stdout, "alice")
	g.stop()
	lacks(t, g.stored(), "correct horse")
}

func TestDecisionIsOnRecordBeforeTheUpstreamAnswers(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "1/hour"}`)})
	alice := g.as("alice")
	call := background(t, func() answer { return alice.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	g.kill()
	equal(t, "the call got an answer", call().ok(), false)
	equal(t, "decisions", len(g.decisions()), 1)
	g.start()
	g.as("alice").call("run", `{}`).denied("rate_limited")
}

const auditFirstSegment = "data/audit/0000000001.jsonl"

func TestAuditVerifyFindsEveryChange(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	for range 3 {
		g.as("alice").call("run", `{}`).allowed()
	}
	g.stop()
	var proof struct{ Head string }
	g.run("audit", "verify", "--json").decode(&proof)
	g.run("audit", "verify", "--head", proof.Head).exits(0, "intact")
	lines := slices.Collect(strings.Lines(g.read(auditFirstSegment)))
	n := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"type":"decision"`) })
	for _, pair := range [][]string{
		{strings.Replace(lines[n], "alice", "bob", 1), lines[n+1]},
		{lines[n+1]},
		{lines[n+1], lines[n]},
	} {
		g.write(files{auditFirstSegment: strings.Join(slices.Concat(lines[:n], pair, lines[n+2:]), "")})
		g.run("audit", "verify").exits(1, fmt.Sprintf("0000000001.jsonl:%d: the chain breaks", n+1))
	}
	g.write(files{auditFirstSegment: strings.Join(lines[:len(lines)-1], "")})
	g.run("audit", "verify").exits(0)
	g.run("audit", "verify", "--head", proof.Head).exits(1, "was cut")
}

func TestAuditRepairsATornRecord(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	g.as("alice").call("run", `{}`).allowed()
	g.kill()
	g.write(files{auditFirstSegment: g.read(auditFirstSegment) + `{"id":"0123`})
	g.start()
	g.as("alice").call("run", `{}`).allowed()
	g.run("audit", "verify").exits(0, "intact")
	g.run("audit", "list", "--acts").exits(0, "audit.repair", "11 bytes")
	equal(t, "decisions", len(g.decisions()), 2)
}

// auditBulk makes records of nearly 4 KiB, of which a segment of a 1 MiB log holds eight.
func auditBulk(c client, calls int) (ids []string) {
	var members []string
	for n := range 60 {
		members = append(members, fmt.Sprintf(`"%0110d": 1`, n))
	}
	for range calls {
		ids = append(ids, c.call("other", "{"+strings.Join(members, ",")+"}").denied("tool_denied").decision.ID)
	}
	return ids
}

func TestAuditRotationLosesNoCounters(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "1/hour"}`), tables: "[bounds]\naudit_size = '1MiB'"})
	g.as("alice").call("run", `{}`).allowed()
	auditBulk(g.as("alice"), 300)
	g.stop()
	equal(t, "alice's pruned records", g.run("audit", "export", "--tool", "run").exits(0).stdout, "")
	g.start()
	g.as("alice").call("run", `{}`).denied("rate_limited")
	g.run("audit", "verify").exits(0, "intact")
}

func TestAuditFollowCrossesRotation(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {}`), tables: "[bounds]\naudit_size = '1MiB'"})
	bob := g.as("bob")
	want := auditBulk(bob, 2)
	out, err := os.Create(g.path("followed"))
	must(t, err)
	defer out.Close()
	follower := g.command(t.Context(), built(t, binary), "audit", "list", "--follow", "--json", "--grant", "bob")
	follower.Stdout = out
	must(t, follower.Start())
	t.Cleanup(func() { _ = follower.Wait() })
	for range 2 {
		eventually(t, "the follower has caught up", func() bool { return strings.Count(g.read("followed"), "\n") >= len(want) })
		g.as("alice").call("run", `{}`).allowed()
		want = append(want, auditBulk(bob, 25)...)
	}
	eventually(t, "the follower has caught up", func() bool { return strings.Count(g.read("followed"), "\n") >= len(want) })
	var got []string
	for line := range strings.Lines(g.read("followed")) {
		var r record
		must(t, json.Unmarshal([]byte(line), &r))
		got = append(got, r.ID)
	}
	equal(t, "followed ids", fmt.Sprint(got), fmt.Sprint(want))
	contains(t, g.read("data/audit/0000000005.jsonl"), "bob")
}

func TestAuditFullDiskDeniesAndRecovers(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can limit the file size of a running process")
	}
	prlimit := need(t, "prlimit")
	g := serve(t, setup{})
	limit := func(size any) {
		g.runProgram(prlimit, fmt.Sprint("--pid=", g.process.Process.Pid), fmt.Sprint("--fsize=", size, ":")).exits(0)
	}
	alice := g.as("alice")
	alice.call("run", `{}`).allowed()
	limit(len(g.read(auditFirstSegment)) + 10)
	alice.call("run", `{}`).denied("unavailable")
	alice.at("/readyz").get().hasStatus(http.StatusServiceUnavailable)
	g.forwarded(1)
	limit("unlimited")
	eventually(t, "the gateway is ready again", func() bool { return alice.at("/readyz").get().status == http.StatusOK })
	alice.call("run", `{}`).allowed()
	g.run("audit", "list", "--acts").exits(0, "audit.resume")
	g.run("audit", "verify").exits(0, "intact")
}

func TestAuditShowQuotesOnlyAnUnchangedPolicy(t *testing.T) {
	t.Parallel()
	const rule = `"run": {"action": "deny"} // not today`
	g := serve(t, setup{policy: "\ufeff" + denyExcept("\r\n"+rule+"\r\n")})
	id := g.as("alice").call("run", `{}`).denied("tool_denied").decision.ID
	g.stop()
	g.run("audit", "show", id).exits(0, "policy.json:2:", rule)
	g.write(files{"policy.json": denyExcept("\n" + `"run": {} // today` + "\n")})
	lacks(t, g.run("audit", "show", id).exits(0, "has changed").stdout, "today")
	g.run("audit", "show", id, "--json").exits(0, `"policy_state": "changed"`)
}

func TestAuditExportsInertCSVAndWouldDeny(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "deny", "mode": "report"}`})
	cells := [][2]string{
		{"=1+1", "'=1+1"}, {"+1", "'+1"}, {"-1", "'-1"}, {"@a", "'@a"}, {"  =1", "'  =1"}, {"a;=1", "a;'=1"},
		{"\t=1", `\u{0009}=1`}, {"\r=1", `\u{000D}=1`}, {"a\n=1", `a\u{000A}=1`}, {`a,"b`, `a,"b`},
	}
	for _, cell := range cells {
		g.as("alice").call("run", fmt.Sprintf(`{%q: 1}`, cell[0])).allowed()
	}
	rows, err := csv.NewReader(strings.NewReader(g.run("audit", "export", "--format", "CSV").exits(0).stdout)).ReadAll()
	must(t, err)
	equal(t, "rows", len(rows), len(cells)+1)
	for i, cell := range cells {
		equal(t, "the name", rows[i+1][slices.Index(rows[0], "argument_names")], cell[1])
	}
	equal(t, "would_deny in CSV", rows[1][slices.Index(rows[0], "would_deny")], "tool_denied")
	equal(t, "would_deny in JSON Lines", g.decisions()[0].WouldDeny, "tool_denied")
	g.run("audit", "list", "--json").exits(0, `"would_deny": "tool_denied"`)
	g.run("audit", "export", "--format", "xlsx").exits(2, "jsonl or csv")
}

func TestAuditRecordsActsWithAndWithoutAGateway(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{})
	token := g.run("grant", "create", "carol", "--upstream", "sandbox").exits(0).stdout
	g.run("audit", "list", "--acts").exits(0, "grant.create", "carol")
	g.start()
	g.run("grant", "rotate", "carol").exits(0)
	g.run("grant", "revoke", "carol").exits(0)
	g.run("grant", "revoke", "nobody").exits(1)
	eventually(t, "the gateway has noted the acts", func() bool {
		return strings.Contains(g.run("audit", "list", "--acts").stdout, "grant.revoke")
	})
	var acts []struct{ Actor, Action, Subject string }
	g.run("audit", "list", "--acts", "--json").decode(&acts)
	var actions []string
	for _, act := range acts {
		if strings.HasPrefix(act.Action, "grant.") && act.Actor != "" {
			actions = append(actions, act.Action+" "+act.Subject)
		}
	}
	equal(t, "acts", strings.Join(actions, ", "), "grant.revoke carol, grant.rotate carol, grant.create carol")
	equal(t, "decisions", len(g.decisions()), 0)
	lacks(t, g.read(auditFirstSegment), strings.TrimSpace(token))
	g.run("audit", "verify").exits(0, "intact")
	g.run("handle", "list", "--grant", "alice").exits(0)
	g.run("handle", "list", "--grant", "alise").exits(1, `no grant "alise"`)
}
