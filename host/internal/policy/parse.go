package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// Parse compiles the text of a policy file. It returns every problem in the
// order of the file, and no policy if one of them is an error.
func Parse(file string, text []byte) (*Policy, diag.Problems) {
	p, problems := parse(file, text)
	if problems.Err() != nil {
		return nil, problems
	}
	return p, problems
}

// PluginsNamedIn is the plugin uses of a file that has errors, so that theirs
// can be reported in the same run.
func PluginsNamedIn(file string, text []byte) []*PluginUse {
	p, _ := parse(file, text)
	return slices.DeleteFunc(p.plugins, func(use *PluginUse) bool { return use.Name == "" })
}

func parse(file string, text []byte) (*Policy, diag.Problems) {
	var problems diag.Problems
	hash := sha256.Sum256(text)
	p := &Policy{File: file, Hash: hex.EncodeToString(hash[:]), root: readDocument(file, text, &problems)}
	if p.root.object("version", "default", "hide", "hide_denied", "methods", "mode", "redact", "all_tools", "tools") {
		p.read(p.root)
	}
	slices.SortFunc(p.limits, func(a, b *Limit) int { return comparePositions(a.At, b.At) })
	checkCounters(p.limits, &problems)
	slices.SortStableFunc(problems, func(a, b diag.Problem) int { return comparePositions(a.Position, b.Position) })
	return p, problems
}

func comparePositions(a, b diag.Position) int {
	return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
}

func (p *Policy) read(root *node) {
	if version := root.need("version", `"1"`); version != nil && version.literal.Text() != "1" {
		version.mustBe(`the string "1", the only version that this toolgate reads`)
	}
	allow := root.need("default", `"deny"`).choice("allow", "deny") == "allow"
	p.Report = root.get("mode").choice("enforce", "report") == "report"
	p.hideDenied = root.get("hide_denied").flag()
	p.methods = readMethods(root.get("methods"), allow)
	p.readHidden(root.get("hide"))
	for _, n := range root.get("redact").elements() {
		if secret := readArgumentPath(n); secret != nil {
			p.redacted = append(p.redacted, secret)
		}
	}
	p.readAllTools(root.get("all_tools"))
	if !allow {
		p.unlisted.deniedBy = DefaultRule
	}
	p.tools = map[string]*tool{}
	for _, n := range root.get("tools").members() {
		checkToolName(n)
		p.tools[n.name] = p.readTool(n)
	}
}

const paddedName = "%s would match no tool; remove the space around the name"

func (p *Policy) readHidden(list *node) {
	p.hidden = map[string]string{}
	for _, n := range list.elements() {
		name := n.word()
		if name != "*" && strings.Contains(name, "*") {
			n.fail(`%s would hide nothing, since names are not patterns; list each tool, or write "*" for all`, quote(name))
		}
		if name != strings.TrimSpace(name) {
			n.fail(paddedName, quote(name))
		}
		p.hidden[name] = cmp.Or(p.hidden[name], n.pointer())
	}
}

func checkToolName(n *node) {
	switch {
	case strings.Contains(n.name, "*"):
		n.failName(`%s is not a tool, and names are not patterns; put limits and plugins for every tool under "all_tools"`, quote(n.name))
	case strings.TrimSpace(n.name) == "":
		n.failName("a tool's name is empty; fill it in or remove it")
	case strings.TrimSpace(n.name) != n.name:
		n.failName(paddedName, quote(n.name))
	}
}

func (p *Policy) readAllTools(n *node) {
	p.unlisted = &tool{}
	if !n.object("limits", "plugins") {
		return
	}
	p.unlisted.limits, p.unlisted.plugins = readLimits(n.get("limits"), "", p.redacted), readPlugins(n.get("plugins"))
	for _, l := range p.unlisted.limits {
		l.allTools = true
	}
	p.limits, p.plugins = slices.Clone(p.unlisted.limits), slices.Clone(p.unlisted.plugins)
}

func (p *Policy) readTool(n *node) *tool {
	if !n.object("action", "reason", "require", "deny_if", "approve_if", "limits", "rate_limit", "plugins") {
		return nil
	}
	t := &tool{reason: n.get("reason").text()}
	switch action := n.get("action"); action.choice("allow", "deny", "require_approval") {
	case "deny":
		t.deniedBy = action.pointer()
	case "require_approval":
		t.approvalBy = action.pointer()
	}
	t.require = readRules(n.get("require"), everyElement, t.reason, p.redacted)
	t.denyIf = readRules(n.get("deny_if"), anyElement, t.reason, p.redacted)
	t.approveIf = readRules(n.get("approve_if"), anyElement, t.reason, p.redacted)

	limits, plugins := readLimits(n.get("limits"), t.reason, p.redacted), readPlugins(n.get("plugins"))
	if rate := n.get("rate_limit"); rate != nil {
		limits = append(limits, readRateLimit(rate, n.name, t.reason))
	}
	t.limits, t.plugins = slices.Concat(p.unlisted.limits, limits), slices.Concat(p.unlisted.plugins, plugins)
	p.limits, p.plugins = append(p.limits, limits...), append(p.plugins, plugins...)
	return t
}

func readPlugins(list *node) []*PluginUse {
	var uses []*PluginUse
	for _, n := range list.elements() {
		if n.object("use", "config") {
			name := n.need("use", `"package-allowlist"`).word()
			uses = append(uses, &PluginUse{Name: name, Config: n.get("config").value(), Rule: n.pointer(), At: n.at})
		}
	}
	return uses
}
