package audit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func TestNoRecordPassesItsBound(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	l := open(t, dir, Options{})
	units := []string{"a", "\x01", "\n", `"`, "é", "\xff", "😀", "\u2028", "key=a "}
	for n := range 150 {
		text := func() string {
			return strings.Repeat(units[random.IntN(len(units))], []int{3000, 10, 64, 128, 512}[random.IntN(1+n%5)])
		}
		d := &Decision{
			Grant: text(), Upstream: text(), Tool: text(), Method: text(), Decision: text(), Code: text(), Rule: text(), WouldDeny: text(),
			Reason: "First." + text() + " Cause: last", RuleAt: text(), PolicyHash: text(), Session: text(), Client: text(), ApprovalID: text(),
			Resumes: true, Count: 1 << 62, Labels: map[string]string{},
		}
		for i := range 70 {
			d.ArgumentNames, d.Labels[fmt.Sprint(i, text())] = append(d.ArgumentNames, text()), text()
		}
		check(t, l.Decide(d))
		check(t, l.Conclude(&Outcome{Decision: d.ID, Status: text(), Code: text(), Rule: text(), Reason: text(), Redacted: d.ArgumentNames}))
		check(t, l.Note(&Act{Time: time.Now(), Actor: text(), Action: text(), Subject: text(), Detail: text()}))
		r, err := OpenReader(dir)
		check(t, err)
		found, err := Decisions(Filter{Grant: d.Grant, Tool: d.Tool}).Latest(r, 1)
		check(t, err)
		r.Close()
		if strings.Contains(d.Grant+d.Tool, "\xff") { // no request can hold that
			continue
		}
		if len(found) != 1 || found[0].ID != d.ID || !found[0].Clipped || !strings.HasPrefix(found[0].Reason, "First.") || !strings.Contains(found[0].Reason, "Cause: last") {
			t.Fatalf("record %d came back as %+v", n, found)
		}
	}
	data, err := os.ReadFile(segmentPath(dir, 1))
	check(t, err)
	for line := range strings.Lines(string(data)) {
		if _, err := rawjson.Parse([]byte(line), len(line)); len(line) > maxRecord || err != nil {
			t.Fatalf("%d bytes, %v: %s", len(line), err, line)
		}
	}
}

func TestCapturedArgumentsAreWholeOrAbsent(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{})
	for _, size := range []int{maxArguments, maxArguments + 1} {
		check(t, l.Decide(&Decision{Arguments: rawjson.Quote(strings.Repeat("a", size-2))}))
	}
	if got := all(t, dir, Filter{}); len(got[0].Arguments) != maxArguments || got[0].Clipped || got[1].Arguments != nil || !got[1].Clipped {
		t.Errorf("%d and %d bytes", len(got[0].Arguments), len(got[1].Arguments))
	}
}

func TestNoRecordHoldsAPassword(t *testing.T) {
	const address = "postgres://admin:pw-example@db/x"
	dir, long := t.TempDir(), strings.Repeat("x", maxReason/2-22)+" "+address+strings.Repeat(" y", maxReason)
	l := open(t, dir, Options{})
	check(t, l.Decide(&Decision{Tool: address, Reason: long, Session: address, ArgumentNames: []string{address}}))
	check(t, l.Conclude(&Outcome{Reason: address}))
	check(t, l.Note(&Act{Subject: address, Detail: address}))
	data, err := os.ReadFile(segmentPath(dir, 1))
	if err != nil || strings.Contains(string(data), "pw-") || len(all(t, dir, Filter{Tool: address})) != 1 {
		t.Errorf("%v: %s", err, data)
	}
}

func TestARetryInFormat1IsKnownByItsReason(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{})
	check(t, l.Decide(&Decision{Decision: Allow, Reason: oldResumeReason}))
	check(t, l.Decide(&Decision{Decision: Allow, Reason: oldResumeReason, WouldDeny: "plugin_denied"}))
	if got := all(t, dir, Filter{}); !got[0].Resumes || got[1].Resumes {
		t.Errorf("read %+v and %+v", got[0], got[1])
	}
}
