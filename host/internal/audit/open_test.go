package audit

import (
	"bytes"
	"os"
	"testing"
)

func TestARestartRecordsThatEverySegmentWasRemoved(t *testing.T) {
	dir := t.TempDir()
	for _, wantTrace := range []bool{false, true} {
		l, err := Open(dir, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(segmentPath(dir, 1))
		if err != nil || bytes.Contains(text, []byte(`"action":"audit.restart"`)) != wantTrace {
			t.Fatalf("want a trace: %v; got %s, %v", wantTrace, text, err)
		}
		if err := os.RemoveAll(logDir(dir)); err != nil {
			t.Fatal(err)
		}
	}
}
