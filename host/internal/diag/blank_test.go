package diag

import "testing"

func TestBlankerLeavesNoEndOfALongerSecret(t *testing.T) {
	if got := Blanker([]string{"base", "base/key", "[red"}).Replace("base/key base"); got != "[redacted] [redacted]" {
		t.Errorf("got %q", got)
	}
}
