package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressCountsOnlyOnATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal, pipe strings.Builder
		for _, p := range []*progress{startProgress(&terminal, "Read"), (&app{stderr: &pipe}).progress("Read")} {
			p.Step()
			time.Sleep(progressInterval * 3 / 2)
			p.Done()
			p.Done()
		}
		if terminal.String() != "\rRead: 1\r       \r" || pipe.Len() > 0 {
			t.Errorf("showed %q and %q", &terminal, &pipe)
		}
	})
}
