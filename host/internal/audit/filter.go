package audit

import (
	"bytes"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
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
	grant, tool, decision := newWanted("grant", f.Grant), newWanted("tool", f.Tool), newWanted("decision", f.Decision)
	return func(r *Reader, record frame) *Decision {
		if !record.is(typeDecision) || !grant.mayBeIn(record) || !tool.mayBeIn(record) || !decision.mayBeIn(record) || f.excludesTime(record) {
			return nil
		}
		d := r.decision(record)
		if d == nil || !grant.is(d.Grant) || !tool.is(d.Tool) || !decision.is(d.Decision) {
			return nil
		}
		return d
	}
}

// SelectsTool reports whether a tool's name, as it was recorded, passes the filter.
func (f Filter) SelectsTool(recorded string) bool {
	return f.Tool == "" || slices.Contains(recordedForms(f.Tool), recorded)
}

// recordedForms is a name as it is, as it is recorded, and as format 1 recorded it.
func recordedForms(name string) []string {
	return slices.Compact([]string{name, clip(name, maxText), clip(credential.Mask(name), maxText), diag.Clip(name, maxText)})
}

// wanted is the values of a member that a filter selects. With none, it selects all.
type wanted struct {
	values  []string
	members [][]byte // as a line holds them
}

func newWanted(name, value string) (w wanted) {
	if value != "" {
		w.values = recordedForms(value)
	}
	for _, value := range w.values {
		w.members = append(w.members, rawjson.AppendQuote([]byte(`,"`+name+`":`), value))
	}
	return w
}

func (w wanted) mayBeIn(f frame) bool {
	return w.values == nil || slices.ContainsFunc(w.members, func(member []byte) bool { return bytes.Contains(f.line, member) })
}

func (w wanted) is(recorded string) bool {
	return w.values == nil || slices.Contains(w.values, recorded)
}

// excludesTime leaves a damaged time for decoding to report.
func (f Filter) excludesTime(record frame) bool {
	if f.Since.IsZero() && f.Until.IsZero() {
		return false
	}
	at, err := record.time()
	return err == nil && (at.Before(f.Since) || !f.Until.IsZero() && !at.Before(f.Until))
}
