package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLinksExpireAndWorkOnce(t *testing.T) {
	now := noon
	a := &API{Options: Options{Now: func() time.Time { return now }}}
	newSecret := func() string { return strings.TrimPrefix(a.NewLink("", "user", false).URL, "/#signin=") }
	first, second := newSecret(), newSecret()
	now = noon.Add(linkLifetime - time.Second)
	_, err := a.redeemLink(first)
	must(t, err)
	if _, err := a.redeemLink(first); err == nil {
		t.Error("a link worked twice")
	}
	now = noon.Add(linkLifetime)
	if _, err := a.redeemLink(second); err == nil {
		t.Error("an expired link worked")
	}
}

func TestSessionsExpireAndAreBounded(t *testing.T) {
	var s sessions
	who := identity{Role: administrator, Expires: noon.Add(time.Hour)}
	first := "the first secret"
	s.begin(who, first)
	if s.find(first, noon) != who || s.find(first, who.Expires).Role != anyone {
		t.Error("a session must last just until it expires")
	}
	for range maxSessions {
		s.begin(who, "another")
	}
	if s.find(first, noon).Role != anyone {
		t.Error("the oldest session outlived the bound")
	}
}

func TestDecisionsOfOneInstantAreCountedAndPagedOnce(t *testing.T) {
	dir := t.TempDir()
	writer, err := audit.Open(dir, audit.Options{Now: func() time.Time { return noon }})
	must(t, err)
	for range 7 {
		must(t, writer.Decide(&audit.Decision{Decision: audit.Deny}))
	}
	must(t, writer.Close())
	log, err := audit.OpenReader(dir)
	must(t, err)
	defer log.Close()

	hour, seen, next := newTallies()["1h"], map[string]bool{}, page{limit: 3}
	for _, want := range []int{3, 6, 7, 7} {
		c, err := hour.chart(log, noon, 3)
		must(t, err)
		found, err := next.read(log)
		must(t, err)
		for _, d := range found {
			seen[d.ID], next.before = true, d.ID
		}
		if c.Denied != want || c.Partial != (want < 7) || len(seen) != want {
			t.Fatalf("counted %d (partial: %v) and paged %d, want %d", c.Denied, c.Partial, len(seen), want)
		}
	}
	if c, err := hour.chart(log, noon.Add(time.Hour), 3); err != nil || c.Denied != 0 {
		t.Errorf("an hour later: %d, %v", c.Denied, err)
	}
}
