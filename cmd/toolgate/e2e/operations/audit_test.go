package operations_test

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

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestAuditHasNamesButNoValues(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}`)})
	const arguments = `{"password": "correct horse"}`
	g.As("alice").Call("run", arguments).Allowed("correct horse")
	id := g.As("bob").Call("other", arguments).Denied("tool_denied").Decision.ID

	records := g.Decisions()
	if len(records) != 2 {
		t.Fatalf("want two decisions, got %+v", records)
	}
	names := []string{"password"}
	assert.Equal(t, "the first", fmt.Sprint(records[0]), fmt.Sprint(harness.Record{ID: records[0].ID, Grant: "alice", Upstream: "sandbox", Tool: "run", Decision: "allow", Code: "", Rule: records[0].Rule, WouldDeny: "", ArgumentNames: names}))
	assert.Equal(t, "the second", fmt.Sprint(records[1]), fmt.Sprint(harness.Record{ID: id, Grant: "bob", Upstream: "sandbox", Tool: "other", Decision: "deny", Code: "tool_denied", Rule: "/default", WouldDeny: "", ArgumentNames: names}))
	g.Run("audit", "show", id).Exits(0, "tool_denied", "password", "policy.json")
	assert.Lacks(t, g.Run("audit", "list", "--decision", "deny").Exits(0, id).Stdout, "alice")
	g.Stop()
	assert.Lacks(t, g.Stored(), "correct horse")
}

func TestDecisionIsOnRecordBeforeTheUpstreamAnswers(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "1/hour"}`)})
	alice := g.As("alice")
	call := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	g.Kill()
	assert.Equal(t, "the call got an answer", call().OK(), false)
	assert.Equal(t, "decisions", len(g.Decisions()), 1)
	g.Start()
	g.As("alice").Call("run", `{}`).Denied("rate_limited")
}

const auditFirstSegment = "data/audit/0000000001.jsonl"

func TestAuditVerifyFindsEveryChange(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	for range 3 {
		g.As("alice").Call("run", `{}`).Allowed()
	}
	g.Stop()
	var proof struct{ Head string }
	g.Run("audit", "verify", "--json").Decode(&proof)
	g.Run("audit", "verify", "--head", proof.Head).Exits(0, "intact")
	lines := slices.Collect(strings.Lines(g.Read(auditFirstSegment)))
	n := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"type":"decision"`) })
	for _, pair := range [][]string{
		{strings.Replace(lines[n], "alice", "bob", 1), lines[n+1]},
		{lines[n+1]},
		{lines[n+1], lines[n]},
	} {
		g.Write(harness.Files{auditFirstSegment: strings.Join(slices.Concat(lines[:n], pair, lines[n+2:]), "")})
		g.Run("audit", "verify").Exits(1, fmt.Sprintf("0000000001.jsonl:%d: the chain breaks", n+1))
	}
	g.Write(harness.Files{auditFirstSegment: strings.Join(lines[:len(lines)-1], "")})
	g.Run("audit", "verify").Exits(0)
	g.Run("audit", "verify", "--head", proof.Head).Exits(1, "was cut")
}

func TestAuditRepairsATornRecord(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	g.As("alice").Call("run", `{}`).Allowed()
	g.Kill()
	g.Write(harness.Files{auditFirstSegment: g.Read(auditFirstSegment) + `{"id":"0123`})
	g.Start()
	g.As("alice").Call("run", `{}`).Allowed()
	g.Run("audit", "verify").Exits(0, "intact")
	g.Run("audit", "list", "--acts").Exits(0, "audit.repair", "11 bytes")
	assert.Equal(t, "decisions", len(g.Decisions()), 2)
}

// auditBulk makes records of nearly 4 KiB, of which a segment of a 1 MiB log holds eight.
func auditBulk(c harness.Client, calls int) (ids []string) {
	var members []string
	for n := range 60 {
		members = append(members, fmt.Sprintf(`"%0110d": 1`, n))
	}
	for range calls {
		ids = append(ids, c.Call("other", "{"+strings.Join(members, ",")+"}").Denied("tool_denied").Decision.ID)
	}
	return ids
}

func TestAuditRotationLosesNoCounters(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "1/hour"}`), Tables: "[bounds]\naudit_size = '1MiB'"})
	g.As("alice").Call("run", `{}`).Allowed()
	auditBulk(g.As("alice"), 300)
	g.Stop()
	assert.Equal(t, "alice's pruned records", g.Run("audit", "export", "--tool", "run").Exits(0).Stdout, "")
	g.Start()
	g.As("alice").Call("run", `{}`).Denied("rate_limited")
	g.Run("audit", "verify").Exits(0, "intact")
}

func TestAuditFollowCrossesRotation(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}`), Tables: "[bounds]\naudit_size = '1MiB'"})
	bob := g.As("bob")
	want := auditBulk(bob, 2)
	out, err := os.Create(g.Path("followed"))
	assert.Must(t, err)
	defer out.Close()
	follower := g.Command(t.Context(), harness.Built(t, harness.Binary), "audit", "list", "--follow", "--json", "--grant", "bob")
	follower.Stdout = out
	assert.Must(t, follower.Start())
	t.Cleanup(func() { _ = follower.Wait() })
	for range 2 {
		harness.Eventually(t, "the follower has caught up", func() bool { return strings.Count(g.Read("followed"), "\n") >= len(want) })
		g.As("alice").Call("run", `{}`).Allowed()
		want = append(want, auditBulk(bob, 25)...)
	}
	harness.Eventually(t, "the follower has caught up", func() bool { return strings.Count(g.Read("followed"), "\n") >= len(want) })
	var got []string
	for line := range strings.Lines(g.Read("followed")) {
		var r harness.Record
		assert.Must(t, json.Unmarshal([]byte(line), &r))
		got = append(got, r.ID)
	}
	assert.Equal(t, "followed ids", fmt.Sprint(got), fmt.Sprint(want))
	assert.Contains(t, g.Read("data/audit/0000000005.jsonl"), "bob")
}

func TestAuditFullDiskDeniesAndRecovers(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can limit the file size of a running process")
	}
	prlimit := harness.Need(t, "prlimit")
	g := harness.Serve(t, harness.Setup{})
	limit := func(size any) {
		g.RunProgram(prlimit, fmt.Sprint("--pid=", g.Process.Process.Pid), fmt.Sprint("--fsize=", size, ":")).Exits(0)
	}
	alice := g.As("alice")
	alice.Call("run", `{}`).Allowed()
	limit(len(g.Read(auditFirstSegment)) + 10)
	alice.Call("run", `{}`).Denied("unavailable")
	alice.At("/readyz").Get().HasStatus(http.StatusServiceUnavailable)
	g.Forwarded(1)
	limit("unlimited")
	harness.Eventually(t, "the gateway is ready again", func() bool { return alice.At("/readyz").Get().Status == http.StatusOK })
	alice.Call("run", `{}`).Allowed()
	g.Run("audit", "list", "--acts").Exits(0, "audit.resume")
	g.Run("audit", "verify").Exits(0, "intact")
}

func TestAuditShowQuotesOnlyAnUnchangedPolicy(t *testing.T) {
	t.Parallel()
	const rule = `"run": {"action": "deny"} // not today`
	g := harness.Serve(t, harness.Setup{Policy: "\ufeff" + harness.DenyExcept("\r\n"+rule+"\r\n")})
	id := g.As("alice").Call("run", `{}`).Denied("tool_denied").Decision.ID
	g.Stop()
	g.Run("audit", "show", id).Exits(0, "policy.json:2:", rule)
	g.Write(harness.Files{"policy.json": harness.DenyExcept("\n" + `"run": {} // today` + "\n")})
	assert.Lacks(t, g.Run("audit", "show", id).Exits(0, "has changed").Stdout, "today")
	g.Run("audit", "show", id, "--json").Exits(0, `"policy_state": "changed"`)
}

func TestAuditExportsInertCSVAndWouldDeny(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "deny", "mode": "report"}`})
	cells := [][2]string{
		{"=1+1", "'=1+1"}, {"+1", "'+1"}, {"-1", "'-1"}, {"@a", "'@a"}, {"  =1", "'  =1"}, {"a;=1", "a;'=1"},
		{"\t=1", `\u{0009}=1`}, {"\r=1", `\u{000D}=1`}, {"a\n=1", `a\u{000A}=1`}, {`a,"b`, `a,"b`},
	}
	for _, cell := range cells {
		g.As("alice").Call("run", fmt.Sprintf(`{%q: 1}`, cell[0])).Allowed()
	}
	rows, err := csv.NewReader(strings.NewReader(g.Run("audit", "export", "--format", "CSV").Exits(0).Stdout)).ReadAll()
	assert.Must(t, err)
	assert.Equal(t, "rows", len(rows), len(cells)+1)
	for i, cell := range cells {
		assert.Equal(t, "the name", rows[i+1][slices.Index(rows[0], "argument_names")], cell[1])
	}
	assert.Equal(t, "would_deny in CSV", rows[1][slices.Index(rows[0], "would_deny")], "tool_denied")
	assert.Equal(t, "would_deny in JSON Lines", g.Decisions()[0].WouldDeny, "tool_denied")
	g.Run("audit", "list", "--json").Exits(0, `"would_deny": "tool_denied"`)
	g.Run("audit", "export", "--format", "xlsx").Exits(2, "jsonl or csv")
}

func TestAuditRecordsActsWithAndWithoutAGateway(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	token := g.Run("grant", "create", "carol", "--upstream", "sandbox").Exits(0).Stdout
	g.Run("audit", "list", "--acts").Exits(0, "grant.create", "carol")
	g.Start()
	g.Run("grant", "rotate", "carol").Exits(0)
	g.Run("grant", "revoke", "carol").Exits(0)
	g.Run("grant", "revoke", "nobody").Exits(1)
	harness.Eventually(t, "the gateway has noted the acts", func() bool {
		return strings.Contains(g.Run("audit", "list", "--acts").Stdout, "grant.revoke")
	})
	var acts []struct{ Actor, Action, Subject string }
	g.Run("audit", "list", "--acts", "--json").Decode(&acts)
	var actions []string
	for _, act := range acts {
		if strings.HasPrefix(act.Action, "grant.") && act.Actor != "" {
			actions = append(actions, act.Action+" "+act.Subject)
		}
	}
	assert.Equal(t, "acts", strings.Join(actions, ", "), "grant.revoke carol, grant.rotate carol, grant.create carol")
	assert.Equal(t, "decisions", len(g.Decisions()), 0)
	assert.Lacks(t, g.Read(auditFirstSegment), strings.TrimSpace(token))
	g.Run("audit", "verify").Exits(0, "intact")
	g.Run("handle", "list", "--grant", "alice").Exits(0)
	g.Run("handle", "list", "--grant", "alise").Exits(1, `no grant "alise"`)
}
