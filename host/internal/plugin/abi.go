package plugin

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// The exports of ABI version 1.
const (
	exportMemory      = "memory"
	exportAlloc       = "toolgate_v1_alloc"
	exportCheck       = "toolgate_v1_check"
	exportConfigure   = "toolgate_v1_configure"
	exportCheckResult = "toolgate_v1_check_result"
	exportInitialize  = "_initialize"
)

const (
	maxReason = 1024
	// A verdict may be twice as long as its input, which it may rewrite, plus this.
	verdictAllowance = 256 << 10
)

// Input is what a plugin judges.
type Input struct {
	Tool            string
	Arguments       rawjson.Value // absent is sent as {}
	Upstream, Grant string
	Labels          map[string]string
	Time            time.Time
	Handle          rawjson.Value // absent is sent as null
	Result          rawjson.Value // for CheckResult only
	// Scrub, if set, takes secrets out of what the guest prints, before that is logged.
	Scrub func(string) string
}

// Decision is what a plugin says of a call or a result.
type Decision int

// The zero Decision denies.
const (
	Deny Decision = iota
	Allow
	Ask
)

// Verdict is a plugin's answer.
type Verdict struct {
	Decision Decision
	Reason   string // clipped, but otherwise as the guest wrote it
	// Replacements, set only with Allow: Arguments by Check, Result by CheckResult.
	Arguments, Result rawjson.Value
}

func (in *Input) encode(room []byte, withResult bool) []byte {
	out := slices.Grow(room[:0], 256+len(in.Arguments)+len(in.Handle)+len(in.Result))
	out = rawjson.AppendQuote(append(out, `{"tool":`...), in.Tool)
	out = appendOr(append(out, `,"arguments":`...), in.Arguments, "{}")
	out = rawjson.AppendQuote(append(out, `,"upstream":`...), in.Upstream)
	out = rawjson.AppendQuote(append(out, `,"grant":{"name":`...), in.Grant)
	out = append(out, `,"labels":{`...)
	names := make([]string, 0, 8) // on the stack
	for name := range in.Labels {
		names = append(names, name)
	}
	slices.Sort(names)
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		out = rawjson.AppendQuote(append(rawjson.AppendQuote(out, name), ':'), in.Labels[name])
	}
	out = in.Time.UTC().AppendFormat(append(out, `}},"time":"`...), time.RFC3339)
	out = appendOr(append(out, `","handle":`...), in.Handle, "null")
	if withResult {
		out = appendOr(append(out, `,"result":`...), in.Result, "null")
	}
	return append(out, '}')
}

func appendOr(out []byte, v rawjson.Value, missing string) []byte {
	if v.Missing() {
		return append(out, missing...)
	}
	return append(out, v...)
}

// parseVerdict reads a guest's output, and keeps no reference to it.
func parseVerdict(output []byte, inputSize int, ofResult bool) (Verdict, error) {
	if bound := 2*inputSize + verdictAllowance; len(output) > bound {
		return Verdict{}, fmt.Errorf("its verdict has %d bytes, past the bound of %d for this input", len(output), bound)
	}
	if string(output) == `{"decision":"allow"}` { // nearly every verdict
		return Verdict{Decision: Allow}, nil
	}
	value, err := rawjson.Parse(bytes.Clone(output), rawjson.DefaultDepth)
	var v Verdict
	if err == nil {
		err = v.decode(value, ofResult)
	}
	if err != nil {
		return Verdict{}, fmt.Errorf("its verdict is malformed: %w", err)
	}
	return v, nil
}

func (v *Verdict) decode(value rawjson.Value, ofResult bool) error {
	switch value.Get("decision").Text() {
	case "allow":
		v.Decision = Allow
	case "deny":
		v.Decision = Deny
	case "ask":
		v.Decision = Ask
	default:
		return errors.New(`it must be an object whose "decision" is "allow", "deny" or "ask"`)
	}
	if ofResult && v.Decision == Ask {
		return errors.New(`"ask" cannot answer a result, since the tool has already run`)
	}
	for name, member := range value.Members() {
		if err := v.set(name, member, ofResult); err != nil {
			return err
		}
	}
	return nil
}

// set refuses what it does not know: a misspelt replacement would let the original through.
func (v *Verdict) set(name string, member rawjson.Value, ofResult bool) error {
	replaces := name == "arguments" || name == "result"
	switch {
	case name == "decision", (replaces || name == "reason") && member.Missing():
	case name == "reason" && member.Kind() == rawjson.String:
		v.Reason = diag.Clip(member.Text(), maxReason)
	case name == "reason":
		return errors.New(`"reason" must be a string`)
	case !replaces:
		return fmt.Errorf("unknown key %.40q", name)
	case v.Decision != Allow || member.Kind() != rawjson.Object:
		return fmt.Errorf(`%q must be an object, and come with "allow"`, name)
	case ofResult != (name == "result"):
		return fmt.Errorf(`only %s may replace "arguments", and only %s "result"`, exportCheck, exportCheckResult)
	case ofResult:
		v.Result = member
	default:
		v.Arguments = member
	}
	return nil
}
