package audit

import (
	"bytes"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// Filter selects decisions. A zero field selects all.
type Filter struct {
	Grant    string
	Tool     string
	Decision string
	Since    time.Time // inclusive
	Until    time.Time // exclusive
}

// matcher returns a function that decodes a record if it is a decision that the
// filter selects. Most others are ruled out by their bytes, which is far cheaper.
func (f Filter) matcher() func(*Reader, frame) *Decision {
	filter, members := f, f.members()
	return func(r *Reader, f frame) *Decision {
		if !f.is(typeDecision) || !containsAll(f.line, members) || filter.excludesTime(f) {
			return nil
		}
		d := decode[Decision](r, f)
		if d == nil || !selects(filter.Grant, d.Grant) || !selects(filter.Tool, d.Tool) || !selects(filter.Decision, d.Decision) {
			return nil
		}
		return d
	}
}

// members is the text that the line of every selected decision holds.
func (f Filter) members() (members [][]byte) {
	for name, value := range map[string]string{"grant": f.Grant, "tool": f.Tool, "decision": f.Decision} {
		if value != "" {
			members = append(members, fields{}.text(name, value).data)
		}
	}
	return members
}

// excludesTime leaves a damaged time for decoding to report.
func (f Filter) excludesTime(record frame) bool {
	if f.Since.IsZero() && f.Until.IsZero() {
		return false
	}
	at, err := record.time()
	return err == nil && (at.Before(f.Since) || !f.Until.IsZero() && !at.Before(f.Until))
}

func selects(wanted, recorded string) bool {
	return wanted == "" || diag.Clip(wanted, maxText) == recorded
}

func containsAll(line []byte, parts [][]byte) bool {
	for _, part := range parts {
		if !bytes.Contains(line, part) {
			return false
		}
	}
	return true
}
