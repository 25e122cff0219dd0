package config

import (
	"strings"
	"testing"
)

func TestBufferedHoldsTheLargestCall(t *testing.T) {
	for _, b := range []Bounds{{RequestSize: 8 * mib, ResponseSize: 64 * mib}, {RequestSize: gib, ResponseSize: kib}, {RequestSize: gib, ResponseSize: gib}} {
		b.Buffered = b.DefaultBuffered()
		if problems := (&Config{Bounds: b}).CheckBuffered(); len(problems) > 0 || b.Buffered < 256*mib {
			t.Errorf("the default for %+v: %v", b, problems)
		}
	}
	problems := (&Config{Bounds: Bounds{RequestSize: 8 * mib, ResponseSize: 64 * mib, Buffered: 100 * mib}}).CheckBuffered()
	if len(problems) != 1 || problems.Err() != nil || !strings.Contains(problems[0].Message, "144MiB") {
		t.Errorf("want a warning that names 144MiB, got %v", problems)
	}
}
