// Package policy reads policy files and judges calls by them. It does no I/O
// and has no clock: what a call costs is decided here, and whether that fits
// is the store's business.
package policy

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// Policy is a compiled policy file. It is safe for concurrent use, and neither
// it nor the limits and plugin uses that it returns may be changed.
type Policy struct {
	File   string
	Hash   string // of the text
	Report bool   // "mode" is "report"; the answers here stay the same, and the caller relents
	// NeedsOwnProcess says that only a process per grant keeps agents apart.
	NeedsOwnProcess bool

	root         *jsonc.Node // nil for DenyAll
	tools        map[string]*tool
	unlisted     *tool
	hidden       map[string]string // tool name or "*" to its rule
	hideDenied   bool
	methods      methodSet
	redacted     []*path
	limits       []*Limit
	plugins      []*PluginUse
	sharedGuards []*guard                 // under all_tools
	handleRules  map[string][]*handleRule // by tool
	spellings    map[string][]string      // the names of tools as written, by their NFC
}

// tool is everything that applies to one tool, with all_tools folded in.
type tool struct {
	deniedBy   string // the rule that denies every call, if any
	approvalBy string // the rule that sends every call for approval, if any
	schemaBy   string // the rule that has its arguments checked against its schema, if any
	reason     string
	require    []*rule
	denyIf     []*rule
	approveIf  []*rule
	limits     []*Limit
	plugins    []*PluginUse
	guards     []*guard // its own
	guardRules []string
}

// PluginUse is an entry of a "plugins" list.
type PluginUse struct {
	Name   string
	Config rawjson.Value // absent if there is none
	Rule   string
	At     diag.Position
}

// Input is a tool call and who makes it. One goroutine at a time may have it judged.
type Input struct {
	Tool      string
	Arguments rawjson.Value // an object, or absent
	Grant     string
	Labels    map[string]string

	result                 rawjson.Value // set while a step's outcome is read
	abridged, abridgedFrom rawjson.Value
}

// DenyAll is the policy of a grant that has none.
func DenyAll() *Policy {
	return &Policy{
		unlisted: &tool{deniedBy: DefaultRule, reason: "This grant has no policy set, so every call is denied."},
		methods:  readMethods(nil, false),
	}
}

func (p *Policy) tool(name string) *tool { return cmp.Or(p.tools[name], p.unlisted) }

func (p *Policy) hiddenBy(tool string) string { return cmp.Or(p.hidden[tool], p.hidden["*"]) }

// Judge applies hide, the tool's action or the default, require and deny_if,
// in that order. It is nil if c passes them.
func (p *Policy) Judge(c *Input) *Denial {
	if rule := p.hiddenBy(c.Tool); rule != "" {
		d := toolDenial(c.Tool, rule, "")
		d.Hidden = true
		return d
	}
	if d := p.respelled(c.Tool); d != nil {
		return d
	}
	t := p.tool(c.Tool)
	if t.deniedBy != "" {
		return toolDenial(c.Tool, t.deniedBy, t.reason)
	}
	for _, r := range t.require {
		if d := r.require(c); d != nil {
			return d
		}
	}
	for _, r := range t.denyIf {
		if d := r.forbid(c); d != nil {
			return d
		}
	}
	for _, guards := range [][]*guard{p.sharedGuards, t.guards} {
		for _, g := range guards {
			if d := g.checkSpelling(c); d != nil {
				return d
			}
		}
	}
	return nil
}

// Approval is the first rule that wants a person to approve c, or "". An
// argument of the wrong type gives a denial and a rule too, so that a call
// which report mode does not deny still waits for approval.
func (p *Policy) Approval(c *Input) (rule string, d *Denial) {
	t := p.tool(c.Tool)
	rule = t.approvalBy
	for _, r := range t.approveIf {
		met, _, d := r.triggers(c, yes)
		if d != nil {
			return cmp.Or(rule, r.pointer), d
		}
		if met {
			rule = cmp.Or(rule, r.pointer)
		}
	}
	return rule, nil
}

// ApprovalNote is the on_deny or reason that goes with a rule from Approval, or "".
func (p *Policy) ApprovalNote(tool, rule string) string {
	t := p.tool(tool)
	for _, r := range t.approveIf {
		if r.pointer == rule {
			return r.onDeny
		}
	}
	return t.reason
}

// Lists reports whether tools/list shows the tool.
func (p *Policy) Lists(tool string) bool {
	t := p.tool(tool)
	neverCallable := !p.Report && always(t.deniedBy, t.denyIf) != ""
	return p.hiddenBy(tool) == "" && (!p.hideDenied || !neverCallable)
}

// ValidatesArguments is the rule that holds a tool's arguments to its input schema, or "".
func (p *Policy) ValidatesArguments(tool string) string { return p.tool(tool).schemaBy }

// Limits is every limit, in the order of the file.
func (p *Policy) Limits() []*Limit { return p.limits }

// Plugins is the plugins that judge a tool's calls, those of all_tools first.
func (p *Policy) Plugins(tool string) []*PluginUse { return p.tool(tool).plugins }

// PluginUses is every entry of every "plugins" list, once.
func (p *Policy) PluginUses() []*PluginUse { return p.plugins }

// Position is where the rule with that JSON pointer stands or, if there is no
// such rule, the nearest thing around it.
func (p *Policy) Position(rule string) diag.Position {
	if p.root == nil {
		return diag.Position{}
	}
	return p.root.Find(rule).NameAt
}

// Verdict is what the policy says of a tool before any argument is known: hidden,
// deny, require_approval, conditional or allow, and the rule that says so.
func (p *Policy) Verdict(name string) (verdict, pointer string) {
	t := p.tool(name)
	if by := p.hiddenBy(name); by != "" {
		return "hidden", by
	}
	if by := always(t.deniedBy, t.denyIf); by != "" {
		return "deny", by
	}
	if by := always(t.approvalBy, t.approveIf); by != "" {
		return "require_approval", by
	}
	if pointer = DefaultRule; t != p.unlisted {
		pointer = string(jsontext.Pointer("/tools").AppendToken(name))
	}
	checks := len(t.require) + len(t.denyIf) + len(t.approveIf) + len(t.limits) + len(t.plugins) + len(p.handleRules[name])
	if checks > 0 || t.schemaBy != "" {
		return "conditional", pointer
	}
	return "allow", pointer
}

// always is the action, or else the first of the rules, that holds for every call; or "".
func always(action string, rules []*rule) (pointer string) {
	if i := slices.IndexFunc(rules, (*rule).unconditional); action == "" && i >= 0 {
		return rules[i].pointer
	}
	return action
}
