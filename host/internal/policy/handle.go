package policy

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// Kind is one entry of "handles": a sort of thing that a server creates.
type Kind struct {
	Name        string
	Rule        string
	InProcess   bool          // its handles end with the upstream's process
	MaxLifetime time.Duration // zero for no bound
	Caps        []Cap
}

// Cap bounds what is alive at once.
type Cap struct {
	Rule      string
	Max       int64
	Weight    string // empty to count handles
	PerServer bool
}

// Role is what a call does with a handle. Its value is the key in the policy.
type Role string

// The roles.
const (
	Use     Role = "use"
	Extend  Role = "extend"
	Release Role = "release"
	Create  Role = "create"
	List    Role = "list"
)

// handleRule is an entry of a kind's list for one role.
type handleRule struct {
	kind     *Kind
	role     Role
	pointer  string
	when     conditions
	ids      []*path
	omit     []string // members beside a listing that tell of others' handles
	optional bool
	success  conditions
	remember map[string]*path
	seconds  *amount // expires_in, or by
	weights  map[string]*amount
}

var kindName = regexp.MustCompile(`^[\w-]{1,64}$`)

func (p *Policy) readHandles(kinds *jsonc.Node) {
	p.handleRules = map[string][]*handleRule{}
	for _, n := range kinds.Members() {
		if !kindName.MatchString(n.Name) {
			n.FailName("%s cannot name a kind of handle; use up to 64 letters, digits, '_' and '-'", quote(n.Name))
		}
		if n.Object("lives_in", "create", "use", "extend", "release", "list", "max_lifetime", "caps") {
			p.readKind(n)
		}
	}
}

func (p *Policy) readKind(n *jsonc.Node) {
	kind := &Kind{
		Name: n.Name, Rule: n.Pointer(),
		InProcess:   n.Get("lives_in").Choice("server", "process") == "process",
		MaxLifetime: time.Duration(n.Get("max_lifetime").Count(maxWindowSeconds)) * time.Second,
	}
	n.Need("create", `[{"tool": "launch", "ids": ["result.id"]}]`)
	weighed := map[string]bool{}
	for _, role := range []Role{Use, Extend, Release, Create, List} {
		for _, entry := range n.Get(string(role)).Elements() {
			r := p.readHandleRule(entry, kind, role)
			if r == nil {
				continue
			}
			for name := range r.weights {
				weighed[name] = true
			}
			for _, tool := range readToolNames(entry.Need("tool", `"launch"`)) {
				p.handleRules[tool] = append(p.handleRules[tool], r)
			}
		}
	}
	for _, entry := range n.Get("caps").Elements() {
		if entry.Object("max", "weight", "scope") {
			kind.Caps = append(kind.Caps, readCap(entry, weighed))
		}
	}
}

func readToolNames(n *jsonc.Node) (tools []string) {
	if n == nil {
		return nil
	}
	names := oneOrMany(n)
	if len(names) == 0 {
		n.Fail("this rule names no tool; name one or remove the rule")
	}
	for _, name := range names {
		tool := name.Word()
		if strings.Contains(tool, "*") || tool != strings.TrimSpace(tool) {
			name.Fail("%s would match no tool; write each tool's exact name", quote(tool))
		}
		if !slices.Contains(tools, tool) {
			tools = append(tools, tool)
		}
	}
	return tools
}

func readCap(n *jsonc.Node, weighed map[string]bool) Cap {
	c := Cap{Rule: n.Pointer(), Weight: n.Get("weight").Word(), PerServer: n.Get("scope").Choice("grant", "server") == "server"}
	if most := n.Need("max", "3"); most != nil && string(most.Literal) != "0" { // 0 forbids a weight outright
		c.Max = most.Count(maxWhole)
	}
	if c.Weight != "" && !weighed[c.Weight] {
		n.Get("weight").Fail(`no "create" rule has a weight %s, so this cap would never hold; add it under "weights"`, quote(c.Weight))
	}
	return c
}

var roleKeys = map[Role][]string{
	Create:  {"tool", "when", "ids", "success", "remember", "expires_in", "weights"},
	Use:     {"tool", "when", "id", "optional"},
	Extend:  {"tool", "when", "id", "optional", "success", "by"},
	Release: {"tool", "when", "id", "optional", "success"},
	List:    {"tool", "when", "ids", "omit"},
}

func (p *Policy) readHandleRule(n *jsonc.Node, kind *Kind, role Role) *handleRule {
	if !n.Object(roleKeys[role]...) {
		return nil
	}
	r := &handleRule{
		kind: kind, role: role, pointer: n.Pointer(), optional: n.Get("optional").Flag(),
		when:    readConditions(n.Get("when"), anyElement, p.redacted),
		success: readConditionsWith(readAnyPath, n.Get("success"), everyElement, p.redacted),
	}
	switch role {
	case Create:
		p.readCreate(n, r)
	case List:
		for _, name := range n.Get("omit").Elements() {
			r.omit = append(r.omit, name.Word())
		}
		ids := n.Need("ids", `"result.data[*].id"`)
		r.ids = []*path{readAnyPath(ids)}
		if path := r.ids[0]; path != nil && (!path.ofResult || strings.Count(path.text, "[") != 1 || !path.fansOut()) {
			ids.MustBe(`a path under "result" with one [*], such as "result.data[*].id"`)
		}
	default:
		id := n.Need("id", `"args.sandbox_id"`)
		r.ids = []*path{readArgumentPath(id)}
		p.refuseRedacted(id, r.ids[0])
	}
	if role == Extend {
		r.seconds = p.readAmount(n.Need("by", `{"path": "args.ttl", "default": 3600}`))
	}
	return r
}

func (p *Policy) readCreate(n *jsonc.Node, r *handleRule) {
	ids := n.Need("ids", `["result.id"]`)
	for _, id := range ids.Elements() {
		r.ids = append(r.ids, p.readKeptPath(id))
	}
	if ids != nil && ids.Kind == rawjson.List && len(r.ids) == 0 {
		ids.Fail(`"ids" is empty, so nobody could name what is created; add a path such as "result.id"`)
	}
	r.remember, r.weights = map[string]*path{}, map[string]*amount{}
	for _, member := range n.Get("remember").Members() {
		r.remember[member.Name] = p.readKeptPath(member)
	}
	for _, member := range n.Get("weights").Members() {
		r.weights[member.Name] = p.readAmount(member)
	}
	if r.kind.MaxLifetime > 0 {
		n.Need("expires_in", `{"path": "args.ttl", "default": 3600}`)
	}
	r.seconds = p.readAmount(n.Get("expires_in"))
}

// readKeptPath reads the path of one value that is stored and shown to operators.
func (p *Policy) readKeptPath(n *jsonc.Node) *path {
	kept := readAnyPath(n)
	if kept != nil && (kept.ofGrant() || kept.fansOut()) {
		n.MustBe(`the path of one value under "args" or "result", without [*]`)
	} else {
		p.refuseRedacted(n, kept)
	}
	return kept
}

// refuseRedacted is for the ids, attributes and amounts of handles, which listings and denials show.
func (p *Policy) refuseRedacted(n *jsonc.Node, shown *path) {
	if shown != nil && slices.ContainsFunc(p.redacted, shown.overlaps) {
		n.Fail("%s is under \"redact\", but would be stored and shown; remove it from one of the two", shown.text)
	}
}
