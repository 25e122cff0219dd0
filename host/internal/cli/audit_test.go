package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/cli"
)

// auditFolder is a gateway's folder to run audit commands in.
type auditFolder struct {
	*testing.T
	dir string
}

func newAuditFolder(t *testing.T) auditFolder {
	f := auditFolder{t, t.TempDir()}
	f.must(os.WriteFile(filepath.Join(f.dir, "gateway.toml"), []byte("[upstreams.sandbox]\nbuiltin = \"practice\"\n"), 0o600))
	return f
}

func (f auditFolder) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// record leaves the log open, as a running gateway does.
func (f auditFolder) record() (allowed, denied *audit.Decision) {
	log, err := audit.Open(filepath.Join(f.dir, "data"), audit.Options{})
	f.must(err)
	f.Cleanup(func() { log.Close() })
	allowed = &audit.Decision{Grant: "alice", Upstream: "sandbox", Tool: "install", Decision: audit.Allow}
	denied = &audit.Decision{
		Grant: "bob", Upstream: "sandbox", Tool: "wipe\x1b[2J\u202e\u009b", Decision: audit.Deny,
		Code: "tool_denied", Rule: "/default", RuleAt: "policy.json:3:14",
	}
	f.must(log.Decide(allowed))
	f.must(log.Decide(denied))
	f.must(log.Conclude(&audit.Outcome{Decision: allowed.ID, Status: "ok", Latency: 12 * time.Millisecond}))
	return allowed, denied
}

// run checks the exit status and that the output has each part, and returns stdout.
func (f auditFolder) run(status int, command string, parts ...string) string {
	f.Helper()
	var stdout, stderr bytes.Buffer
	args := append([]string{"-c", filepath.Join(f.dir, "gateway.toml"), "audit"}, strings.Fields(command)...)
	if got := cli.Run(args, nil, &stdout, &stderr); got != status {
		f.Fatalf("audit %s: exit %d, want %d\n%s", command, got, status, &stderr)
	}
	for _, part := range parts {
		if output := stdout.String() + stderr.String(); !strings.Contains(output, part) {
			f.Errorf("audit %s: no %q in\n%s", command, part, output)
		}
	}
	return stdout.String()
}

func TestAuditOfAnEmptyLog(t *testing.T) {
	f := newAuditFolder(t)
	if out := f.run(0, "list", "No decisions") + f.run(0, "export") + f.run(0, "list --json"); out != "[]\n" {
		t.Errorf("printed %q", out)
	}
	f.run(0, "verify", "empty")
	f.run(1, "show 0123", "no such decision")
}

func TestAuditListFilters(t *testing.T) {
	f := newAuditFolder(t)
	f.record()
	for flags, want := range map[string]string{
		"": "bob alice ", "--limit 1": "bob ", "--grant alice": "alice ", "--tool install": "alice ", "--decision Deny": "bob ",
		"--since 1h": "bob alice ", "--until 7d": "", "--since 2999-01-01": "", "--until 2999-01-01T00:00:00+01:00": "bob alice ",
	} {
		var decisions []audit.Decision
		f.must(json.Unmarshal([]byte(f.run(0, "list --json "+flags)), &decisions))
		got := ""
		for _, d := range decisions {
			got += d.Grant + " "
		}
		if got != want {
			t.Errorf("list %s = %q, want %q", flags, got, want)
		}
	}
	f.run(2, "list --decision denied", "allow or deny")
	f.run(2, "list --since yesterday", "write a date")
	f.run(2, "list --limit 0", "--limit")
}

func TestAuditShowAndExport(t *testing.T) {
	f := newAuditFolder(t)
	allowed, denied := f.record()
	f.run(0, "show "+allowed.ID, "ok after 12ms")
	f.run(0, "show --json "+allowed.ID, `"latency_us": 12000`, `"code": ""`, `"rule": ""`, `"id": "`+allowed.ID)
	text := f.run(0, "show "+denied.ID, "policy.json:3:14", "/default", "not sent") + f.run(0, "list", denied.ID)
	if strings.ContainsAny(text, "\x1b\u202e\u009b") {
		t.Errorf("a terminal would obey %q", text)
	}
	lines := strings.Split(f.run(0, "export"), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], allowed.ID) || !strings.Contains(lines[1], denied.ID) {
		t.Errorf("exported %q", lines)
	}
}

func TestAuditShowsRequestsOfEveryKind(t *testing.T) {
	f := newAuditFolder(t)
	log, err := audit.Open(filepath.Join(f.dir, "data"), audit.Options{})
	f.must(err)
	call, retry := &audit.Decision{Tool: "run", Decision: audit.Allow}, &audit.Decision{Tool: "run", Decision: audit.Allow, Resumes: true}
	read := &audit.Decision{Method: "resources/read", Tool: "file:///a", Decision: audit.Allow}
	refused := &audit.Decision{Decision: audit.Deny, Code: "bad_token", Count: 41}
	for _, d := range []*audit.Decision{call, retry, read, refused} {
		f.must(log.Decide(d))
	}
	f.must(log.Conclude(&audit.Outcome{Decision: call.ID, Status: "ok", Redacted: []string{"secret-guard"}}))
	f.must(log.Close())
	f.run(0, "list", "(resumes)", "resources/read file:///a", "bad_token (41 requests)")
	f.run(0, "show "+call.ID, "Redacted by", "secret-guard")
	f.run(0, "show "+retry.ID, "Resumes")
	f.run(0, "show "+read.ID, "resources/read", "Subject")
	f.run(0, "show "+refused.ID, "Requests", "41")
	f.run(0, "export", `"resumes":true`, `"method":"resources/read"`, `"count":41`)
	f.run(0, "export --format csv", "clipped,method,resumes,count\n", ",,true,1\n", "resources/read,false,1\n", ",false,41\n")
	f.run(0, "replay --policy builtin:docker-interpreter", "Calls replayed: 2 ")
}

func TestAuditOfAChangedLog(t *testing.T) {
	f := newAuditFolder(t)
	allowed, _ := f.record()
	var proof audit.Proof
	f.must(json.Unmarshal([]byte(f.run(0, "verify --json")), &proof))
	f.run(0, "verify --head "+proof.Head, "intact", proof.Head)
	f.run(2, "verify --head abc", "64 hexadecimal")

	path := filepath.Join(f.dir, "data", "audit", "0000000001.jsonl")
	data, err := os.ReadFile(path)
	f.must(err)
	lines := bytes.SplitAfter(data, []byte("\n"))
	f.must(os.WriteFile(path, bytes.Join(lines[:3], nil), 0o600))
	f.run(1, "verify --head "+proof.Head, "was cut")

	lines[2] = []byte("damaged\n")
	f.must(os.WriteFile(path, bytes.Join(lines, nil), 0o600))
	f.run(1, "verify", "0000000001.jsonl:3:")
	f.run(1, "export", allowed.ID, "damaged lines")
}
