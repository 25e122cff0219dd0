package cli

import (
	"strings"
	"testing"
)

func TestAServerThatFailsToStartIsHeard(t *testing.T) {
	script := `echo first >&2; for n in $(seq 60); do echo "line $n" >&2; done; echo "no folder for $KEY" >&2; exit 1`
	var stdout, stderr strings.Builder
	status := Run([]string{"scan", "--env", "KEY=hunter2hunter2", "--", "/bin/sh", "-c", script}, nil, &stdout, &stderr)
	said := stderr.String()
	if status != 1 || !strings.Contains(said, "no folder for [redacted]") || strings.Contains(said, "first") {
		t.Errorf("want status 1 and the end of the server's stderr, without its secret; got %d and:\n%s", status, said)
	}
}
