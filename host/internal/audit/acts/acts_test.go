package acts

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnUnreadableActHoldsUpNoOther(t *testing.T) {
	s, err := store.Scratch()
	must(t, err)
	defer s.Close()
	log, err := audit.Open(t.TempDir(), audit.Options{})
	must(t, err)
	defer log.Close()
	must(t, s.Update(t.Context(), space, func(tx store.Tx) error {
		return errors.Join(tx.Put("0", []byte(`{"version":2}`)), tx.Put("00", []byte(`{`)))
	}))
	must(t, Post(t.Context(), s, audit.Act{Action: "grant.revoke"}))

	report := fmt.Sprint(Drain(t.Context(), s, log))
	left, err := s.List(t.Context(), space, "")
	must(t, err)
	if len(left) != 2 || left["0"] == nil || left["00"] == nil || !strings.Contains(report, "newer toolgate") || !strings.Contains(report, "damaged") {
		t.Errorf("left %q, and reported %q", left, report)
	}
}
