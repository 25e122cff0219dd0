package admin

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

const maxPage = 500

// page is a request for decisions, between two others if their ids are given.
type page struct {
	filter        audit.Filter
	limit         int
	before, after string
}

func (a *API) listDecisions(r *request) (any, error) {
	q := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(q.Get("limit"), "50"))
	if err != nil || limit < 1 || limit > maxPage {
		return nil, failf(http.StatusBadRequest, "limit must be a number from 1 to %d", maxPage)
	}
	filter := audit.Filter{Grant: q.Get("grant"), Tool: q.Get("tool"), Decision: q.Get("decision")}
	if !slices.Contains([]string{"", audit.Allow, audit.Deny}, filter.Decision) {
		return nil, failf(http.StatusBadRequest, "decision must be allow or deny")
	}
	log, err := audit.OpenReader(a.fixed.DataDir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return page{filter, limit, q.Get("before"), q.Get("after")}.read(log)
}

// read seeks by time, and then leaves out by id those that share a bound's time.
func (p page) read(log *audit.Reader) ([]*audit.Decision, error) {
	outside := map[string]bool{}
	if p.before != "" {
		at, ids, i, err := contemporaries(log, p.before)
		if err != nil {
			return nil, err
		}
		p.filter.Until = at.Add(time.Nanosecond)
		for _, id := range ids[i:] {
			outside[id] = true
		}
	}
	if p.after != "" {
		at, ids, i, err := contemporaries(log, p.after)
		if err != nil {
			return nil, err
		}
		p.filter.Since = at
		for _, id := range ids[:i+1] {
			outside[id] = true
		}
	}
	found, err := audit.Decisions(p.filter).Latest(log, p.limit+len(outside))
	found = slices.DeleteFunc(found, func(d *audit.Decision) bool { return outside[d.ID] })
	return found[:min(len(found), p.limit)], err
}

// contemporaries is a decision's time, the ids of all with that time in order, and its index among them.
func contemporaries(log *audit.Reader, id string) (at time.Time, ids []string, index int, err error) {
	d, _, err := find(log, id)
	if err != nil {
		return at, nil, 0, err
	}
	err = log.Each(audit.Filter{Since: d.Time, Until: d.Time.Add(time.Nanosecond)}, func(other *audit.Decision) error {
		ids = append(ids, other.ID)
		return nil
	})
	if !slices.Contains(ids, id) { // the clock was set back around it
		ids = append(ids, id)
	}
	return d.Time, ids, slices.Index(ids, id), err
}

func find(log *audit.Reader, id string) (*audit.Decision, *audit.Outcome, error) {
	d, outcome, err := log.Find(id)
	if errors.Is(err, audit.ErrNotFound) {
		err = failure{err, http.StatusNotFound}
	}
	return d, outcome, err
}

type outcomeView struct {
	Status   string   `json:"status"`
	Code     string   `json:"code,omitzero"`
	Rule     string   `json:"rule,omitzero"`
	Reason   string   `json:"reason,omitzero"`
	Redacted []string `json:"redacted,omitempty"`
	Latency  float64  `json:"latency_ms"`
}

func (a *API) showDecision(r *request) (any, error) {
	log, err := audit.OpenReader(a.fixed.DataDir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	d, o, err := find(log, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	view := struct {
		Decision      *audit.Decision `json:"decision"`
		ArgumentsText string          `json:"arguments_text,omitzero"`
		Outcome       *outcomeView    `json:"outcome,omitzero"`
		Policy        *excerpt        `json:"policy,omitzero"`
	}{Decision: d, Policy: excerptOf(r.set, d)}
	if d.Arguments != nil {
		view.ArgumentsText = d.Arguments.Readable()
	}
	if o != nil {
		view.Outcome = &outcomeView{o.Status, o.Code, o.Rule, o.Reason, o.Redacted, float64(o.Latency.Microseconds()) / 1000}
	}
	return view, nil
}

const (
	linesBefore, linesAfter = 4, 8
	maxQuotedLine           = 2000
)

// excerpt is the part of a policy around the rule that decided a call.
type excerpt struct {
	State string       `json:"state"`
	File  string       `json:"file"`
	Line  int          `json:"line"`
	Lines []quotedLine `json:"lines"`
}

type quotedLine struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

// excerptOf quotes only a text with the recorded hash, since any other could show a
// rule that did not decide the call. It reads the policies in use, never a path from the log.
func excerptOf(set *gateway.Snapshot, d *audit.Decision) *excerpt {
	at, ok := diag.ParsePosition(d.RuleAt)
	if !ok {
		return nil
	}
	e := &excerpt{State: "changed", File: at.File, Line: at.Line}
	for _, source := range set.Sources() {
		if text, err := gateway.ReadPolicy(source); err == nil && policy.Hash(text) == d.PolicyHash {
			e.State, e.Lines = "unchanged", linesAround(string(text), e.Line)
			break
		}
	}
	return e
}

func linesAround(text string, middle int) (lines []quotedLine) {
	number := 0
	for line := range strings.Lines(text) {
		if number++; number >= middle-linesBefore && number <= middle+linesAfter {
			lines = append(lines, quotedLine{number, diag.Clip(strings.TrimRight(line, "\r\n"), maxQuotedLine)})
		}
	}
	return lines
}
