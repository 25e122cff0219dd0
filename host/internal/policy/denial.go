package policy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Code is the kind of a denial, as agents and the decision log see it.
type Code string

// The denial codes.
const (
	ToolDenied      Code = "tool_denied"
	ArgumentDenied  Code = "argument_denied"
	ToolChanged     Code = "tool_changed"
	NotOwner        Code = "not_owner"
	CapacityReached Code = "capacity_reached"
	RateLimited     Code = "rate_limited"
	PluginDenied    Code = "plugin_denied"
	PluginFailed    Code = "plugin_failed"
	ApprovalPending Code = "approval_pending"
	ApprovalDenied  Code = "approval_denied"
	Unavailable     Code = "unavailable"
	ResultWithheld  Code = "result_withheld"
	Frozen          Code = "frozen"
)

// DefaultRule is the rule of default deny, and the one shown for a hidden tool.
const DefaultRule = "/default"

// Denial is why a call may not go ahead.
type Denial struct {
	Code   Code
	Rule   string // a JSON pointer into the policy
	Reason string // whole sentences, for a model
	Hidden bool   // Rule points into "hide", so the agent must be shown DefaultRule
}

// Bounds, in bytes, on what a message repeats.
const (
	maxQuoted   = 80
	maxToolName = 128
	maxOperand  = 400
)

// clip masks first, since the start of a credential may not be known for one.
func clip(text string, most int) string { return diag.Clip(credential.Mask(text), most) }

func quote(text string) string { return strconv.Quote(clip(text, maxQuoted)) }

// show is a value as JSON for a message. A string is masked as the server would
// read it, or its escapes could hide a credential.
func show(v rawjson.Value, most int) string {
	if v.Kind() != rawjson.String {
		return clip(string(v), most)
	}
	text := v.Text()
	if masked := credential.Mask(text); masked != text {
		v = rawjson.Quote(masked)
	}
	return diag.Clip(string(v), most)
}

func toolName(tool string) string { return diag.Visible(clip(tool, maxToolName)) }

// withNote adds the policy author's words to a sentence.
func withNote(sentence, note string) string { return strings.TrimSpace(sentence + " " + note) }

func toolDenial(tool, rule, note string) *Denial {
	return &Denial{Code: ToolDenied, Rule: rule, Reason: withNote(toolName(tool)+" is not allowed by the policy.", note)}
}

func argumentDenial(c *Input, rule, cause, note string) *Denial {
	reason := fmt.Sprintf("This call to %s is not allowed: %s.", toolName(c.Tool), cause)
	return &Denial{Code: ArgumentDenied, Rule: rule, Reason: withNote(reason, note)}
}

func (f *fault) denial(c *Input, rule, note string) *Denial {
	return argumentDenial(c, rule, f.subject+" "+f.complaint, note)
}
