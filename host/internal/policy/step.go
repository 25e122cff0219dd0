package policy

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"golang.org/x/text/unicode/norm"
)

// Step is what one call would do with handles under one rule.
type Step struct {
	Kind     *Kind
	Role     Role
	Rule     string
	IDs      []string         // that the arguments name or, for Create, claim
	Duration time.Duration    // the life asked for, or added; zero for none
	Weights  map[string]int64 // for Create

	rule *handleRule
}

// Reserves reports whether the step takes a place or some life before the call.
func (s Step) Reserves() bool { return s.Role == Create || s.Role == Extend }

// Quote is one of the step's IDs as a denial may show it.
func (s Step) Quote(id string) string {
	if slices.ContainsFunc(s.rule.ids, func(p *path) bool { return !p.ofResult && p.namesSecret() }) {
		return redactedValue
	}
	return quote(id)
}

// Bounds on what is kept of a handle.
const (
	maxIDSize        = 512
	maxIDsPerCall    = 256
	maxAttributeSize = 1024
	maxLifeSeconds   = 100 * 365 * 24 * 60 * 60 // still fits a Duration
)

// Steps is what c would do with handles.
func (p *Policy) Steps(c *Input) (steps []Step, _ *Denial) {
	for _, r := range p.handleRules[c.Tool] {
		when, f := r.when.evaluate(c)
		if when.holds() {
			var s Step
			s, f = r.step(c)
			steps = append(steps, s)
		}
		if f != nil {
			return nil, f.denial(c, r.pointer, "")
		}
	}
	return steps, nil
}

func (r *handleRule) step(c *Input) (s Step, f *fault) {
	s = Step{Kind: r.kind, Role: r.role, Rule: r.pointer, rule: r}
	for _, p := range r.ids {
		if !p.ofResult {
			if s.IDs, f = appendIDs(s.IDs, p, c, r.optional || r.role == Create); f != nil {
				return s, f
			}
		}
		// To a server that composes it, such a name could be that of another grant's handle.
		if r.role == Create && slices.ContainsFunc(s.IDs, func(id string) bool { return !norm.NFC.IsNormalString(id) }) {
			return s, &fault{subject: p.text, complaint: notComposed}
		}
	}
	seconds, f := r.seconds.of(c)
	s.Duration = time.Duration(min(seconds, maxLifeSeconds)) * time.Second
	if len(r.weights) > 0 {
		s.Weights = map[string]int64{}
	}
	for name, weight := range r.weights {
		if f == nil {
			s.Weights[name], f = weight.of(c)
		}
	}
	return s, f
}

var wholeID = regexp.MustCompile(`^\d+$`)

// idText is the id in v: a string, or the digits of a whole number.
func idText(v rawjson.Value) (id string, ok bool) {
	if v.Kind() == rawjson.Number {
		return string(v), len(v) <= maxIDSize && wholeID.Match(v)
	}
	id = v.Text()
	return id, id != "" && len(id) <= maxIDSize
}

func appendIDs(ids []string, p *path, c *Input, optional bool) ([]string, *fault) {
	f := p.visit(c, func(v rawjson.Value) *fault {
		id, ok := idText(v)
		switch {
		case v.Missing() && optional:
		case v.Missing():
			return &fault{complaint: "must be given"}
		case !ok:
			return &fault{complaint: fmt.Sprintf("must be a name or an id of 1 to %d bytes", maxIDSize)}
		case len(ids) == maxIDsPerCall:
			return &fault{complaint: fmt.Sprintf("must name at most %d", maxIDsPerCall)}
		case !slices.Contains(ids, id):
			ids = append(ids, id)
		}
		return nil
	})
	if f == nil && len(ids) == 0 && !optional { // to some servers an empty list means all
		f = &fault{subject: p.text, complaint: "must name at least one"}
	}
	return ids, f
}

// Fate is what the upstream's reply says of a step.
type Fate int

// The fates.
const (
	Unknown Fate = iota
	Succeeded
	Failed
)

// Settlement is a step's fate and, if it created a handle, what to keep of that.
type Settlement struct {
	Fate       Fate
	IDs        []string
	Attributes rawjson.Value
}

// Settle reads the result of c, or its JSON-RPC error. Whatever cannot be read is Unknown.
func (s *Step) Settle(c *Input, result, failure rawjson.Value) Settlement {
	if failure != nil || result.Get("isError").True() {
		return Settlement{Fate: Failed}
	}
	answered := *c
	answered.result = resultData(result)
	switch success, f := s.rule.success.evaluate(&answered); {
	case result == nil || f != nil || answered.result == nil && len(s.rule.success) > 0:
		return Settlement{}
	case !success.holds():
		return Settlement{Fate: Failed}
	case s.Role != Create:
		return Settlement{Fate: Succeeded}
	}
	return s.rule.created(&answered)
}

func (r *handleRule) created(c *Input) Settlement {
	o := Settlement{Fate: Succeeded}
	for _, p := range r.ids {
		var f *fault
		if o.IDs, f = appendIDs(o.IDs, p, c, !p.ofResult); f != nil {
			return Settlement{}
		}
	}
	attributes := map[string]rawjson.Value{}
	for name, p := range r.remember {
		// A value that cannot be read is left out, and plugins that need it deny.
		_ = p.visit(c, func(v rawjson.Value) *fault {
			if !v.Missing() && len(v) <= maxAttributeSize {
				attributes[name] = v
			}
			return nil
		})
	}
	if o.Attributes = rawjson.Encode(attributes); len(o.IDs) == 0 {
		return Settlement{}
	}
	return o
}
