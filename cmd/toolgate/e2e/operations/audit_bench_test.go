package operations_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// auditMillion writes a million records, 2 ms apart, in the documented format. The
// first call has no outcome, and the other id is from the middle.
func auditMillion(g *harness.Gateway) (unanswered, middle string, middleTime time.Time) {
	key, now, head := strings.Repeat("k", 32), time.Now().UTC().Add(-time.Hour), strings.Repeat("0", 64)
	g.Write(harness.Files{"data/audit.key": fmt.Sprintf("toolgate-audit-key-1:%x\n", key)})
	mac := hmac.New(sha256.New, []byte(key))
	var segment strings.Builder
	add := func(kind, members string) (id string) {
		now = now.Add(2 * time.Millisecond)
		id = fmt.Sprintf("%012x%016x", now.UnixMilli(), 0)
		line := fmt.Sprintf(`{"id":%q,"time":%q,"type":%q,%s`, id, now.Format("2006-01-02T15:04:05.000000Z"), kind, members)
		mac.Reset()
		mac.Write([]byte(head + line))
		head = fmt.Sprintf("%x", mac.Sum(nil))
		segment.WriteString(line + `,"hash":"` + head + "\"}\n")
		return id
	}
	call := `"grant":"alice","upstream":"sandbox","tool":"run","decision":"allow","code":"","rule":"","policy_hash":"` + head +
		`","client":"127.0.0.1:50000","argument_names":["session","packages"]`
	for number := 1; number <= 5; number++ {
		add("segment", fmt.Sprintf(`"version":1,"number":%d,"oldest":1,"prev":%q,"settled":%d`, number, head, now.UnixMilli()))
		if number == 1 {
			unanswered = add("decision", call)
		}
		for n := range 100_000 {
			id := add("decision", call)
			add("outcome", `"decision_id":"`+id+`","status":"ok","latency_us":1200`)
			if number == 3 && n == 50_000 {
				middle, middleTime = id, now
			}
		}
		g.Write(harness.Files{fmt.Sprintf("data/audit/%010d.jsonl", number): segment.String()})
		segment.Reset()
	}
	return unanswered, middle, middleTime
}

func BenchmarkAuditOfAMillionRecords(b *testing.B) {
	g := harness.Prepare(b, harness.Setup{})
	unanswered, middle, middleTime := auditMillion(g)
	harness.Built(b, harness.Binary)
	command := func(name string, args ...string) {
		b.Run(name, func(b *testing.B) {
			g.T = b
			for b.Loop() {
				g.Run(append([]string{"audit"}, args...)...).Exits(0)
			}
		})
		g.T = b
	}
	command("list", "list")
	command("list until", "list", "--until", middleTime.Format(time.RFC3339))
	command("list without a match", "list", "--decision", "deny")
	command("show", "show", middle)
	command("show without an outcome", "show", unanswered)
	command("verify", "verify")
	b.Run("start", func(start *testing.B) {
		for g.T = start; start.Loop(); {
			g.Start()
			start.StopTimer()
			g.Stop()
			start.StartTimer()
		}
	})
	g.T = b
}
