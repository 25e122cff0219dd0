package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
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
	p := &Policy{File: file, Hash: Hash(text), root: jsonc.Read(file, text, &problems)}
	if p.root.Object("version", "default", "hide", "hide_denied", "methods", "mode", "redact", "all_tools", "tools", "handles", "needs_own_process") {
		p.read(p.root)
	}
	slices.SortFunc(p.limits, func(a, b *Limit) int { return comparePositions(a.At, b.At) })
	checkCounters(p.limits, &problems)
	return p, inFileOrder(problems)
}

// Hash is how decisions name the text of a policy: its SHA-256, in hex.
func Hash(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

func comparePositions(a, b diag.Position) int {
	return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
}

func (p *Policy) read(root *jsonc.Node) {
	if version := root.Need("version", `"1"`); version != nil && version.Literal.Text() != "1" {
		version.MustBe(`the string "1", the only version that this toolgate reads`)
	}
	allow := root.Need("default", `"deny"`).Choice("allow", "deny") == "allow"
	p.Report = root.Get("mode").Choice("enforce", "report") == "report"
	p.hideDenied = root.Get("hide_denied").Flag()
	p.methods = readMethods(root.Get("methods"), allow)
	p.readHidden(root.Get("hide"))
	for _, n := range root.Get("redact").Elements() {
		if secret := readArgumentPath(n); secret != nil {
			p.redacted = append(p.redacted, secret)
		}
	}
	p.NeedsOwnProcess = root.Get("needs_own_process").Flag()
	p.readHandles(root.Get("handles"))
	p.readAllTools(root.Get("all_tools"))
	if !allow {
		p.unlisted.deniedBy = DefaultRule
	}
	p.tools = map[string]*tool{}
	for _, n := range root.Get("tools").Members() {
		checkToolName(n)
		p.tools[n.Name] = p.readTool(n)
	}
	p.indexToolNames()
}

const paddedName = "%s would match no tool; remove the space around the name"

func (p *Policy) readHidden(list *jsonc.Node) {
	p.hidden = map[string]string{}
	for _, n := range list.Elements() {
		name := n.Word()
		if name != "*" && strings.Contains(name, "*") {
			n.Fail(`%s would hide nothing, since names are not patterns; list each tool, or write "*" for all`, quote(name))
		}
		if name != strings.TrimSpace(name) {
			n.Fail(paddedName, quote(name))
		}
		p.hidden[name] = cmp.Or(p.hidden[name], n.Pointer())
	}
}

func checkToolName(n *jsonc.Node) {
	switch {
	case strings.Contains(n.Name, "*"):
		n.FailName(`%s is not a tool, and names are not patterns; put limits and plugins for every tool under "all_tools"`, quote(n.Name))
	case strings.TrimSpace(n.Name) == "":
		n.FailName("a tool's name is empty; fill it in or remove it")
	case strings.TrimSpace(n.Name) != n.Name:
		n.FailName(paddedName, quote(n.Name))
	}
}

func (p *Policy) readAllTools(n *jsonc.Node) {
	p.unlisted = &tool{}
	if !n.Object("limits", "plugins", "validate_arguments") {
		return
	}
	p.unlisted.schemaBy = readValidation(n, "")
	p.unlisted.limits, p.unlisted.plugins = readLimits(n.Get("limits"), "", p.redacted), readPlugins(n.Get("plugins"))
	p.sharedGuards = readGuards(n.Get("plugins"))
	for _, l := range p.unlisted.limits {
		l.allTools = true
	}
	p.limits, p.plugins = slices.Clone(p.unlisted.limits), slices.Clone(p.unlisted.plugins)
}

func (p *Policy) readTool(n *jsonc.Node) *tool {
	if !n.Object("action", "reason", "require", "deny_if", "approve_if", "limits", "rate_limit", "plugins", "validate_arguments") {
		return nil
	}
	t := &tool{reason: n.Get("reason").Text(), schemaBy: readValidation(n, p.unlisted.schemaBy)}
	switch action := n.Get("action"); action.Choice("allow", "deny", "require_approval") {
	case "deny":
		t.deniedBy = action.Pointer()
	case "require_approval":
		t.approvalBy = action.Pointer()
	}
	t.require = readRules(n.Get("require"), everyElement, t.reason, p.redacted)
	t.denyIf = readRules(n.Get("deny_if"), anyElement, t.reason, p.redacted)
	t.approveIf = readRules(n.Get("approve_if"), anyElement, t.reason, p.redacted)

	limits, plugins := readLimits(n.Get("limits"), t.reason, p.redacted), readPlugins(n.Get("plugins"))
	t.guards = readGuards(n.Get("plugins"))
	for _, g := range t.guards {
		t.guardRules = append(t.guardRules, g.rule)
	}
	if rate := n.Get("rate_limit"); rate != nil {
		limits = append(limits, readRateLimit(rate, n.Name, t.reason))
	}
	t.limits, t.plugins = slices.Concat(p.unlisted.limits, limits), slices.Concat(p.unlisted.plugins, plugins)
	p.limits, p.plugins = append(p.limits, limits...), append(p.plugins, plugins...)
	return t
}

func readValidation(n *jsonc.Node, inherited string) (rule string) {
	setting := n.Get("validate_arguments")
	if setting == nil {
		return inherited
	}
	if setting.Flag() {
		return setting.Pointer()
	}
	return ""
}

func readPlugins(list *jsonc.Node) []*PluginUse {
	var uses []*PluginUse
	for _, n := range list.Elements() {
		if n.Object("use", "config") {
			name := n.Need("use", `"package-allowlist"`).Word()
			uses = append(uses, &PluginUse{Name: name, Config: n.Get("config").Value(), Rule: n.Pointer(), At: n.At})
		}
	}
	return uses
}
