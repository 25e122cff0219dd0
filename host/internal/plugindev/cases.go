package plugindev

import (
	"cmp"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

const casesVersion = "1"

// Case is one input to a plugin, and the answer that it should give.
type Case struct {
	name   string
	at     diag.Position
	config rawjson.Value
	input  plugin.Input
	want   Answer // its Reason need only be part of the plugin's
}

// Answer is a verdict as a case file spells it.
type Answer struct {
	Decision  string        `json:"decision"`
	Reason    string        `json:"reason,omitzero"`
	Arguments rawjson.Value `json:"arguments,omitzero"`
	Result    rawjson.Value `json:"result,omitzero"`
}

// ReadCases reads a case file, which must hold at least one case.
func ReadCases(file string) ([]Case, error) {
	text, err := diag.ReadText(file)
	if err != nil {
		return nil, err
	}
	var problems diag.Problems
	var cases []Case
	if root := jsonc.Read(file, text, &problems); root.Is(rawjson.Object) && knownVersion(root) {
		cases = readCases(root)
	}
	return cases, problems.Err()
}

func knownVersion(root *jsonc.Node) bool {
	version := root.Need("version", `"1"`)
	if version.Is(rawjson.String) && version.Text() != casesVersion {
		version.Fail("this toolgate reads version %q of case files, not %.20q; upgrade it, or correct the version", casesVersion, version.Text())
		return false
	}
	return true
}

func readCases(root *jsonc.Node) (cases []Case) {
	root.Object("version", "config", "cases")
	config := object(root.Get("config"))
	list := root.Need("cases", `[{"tool": "run", "expect": {"decision": "allow"}}]`)
	if list != nil && list.Kind == rawjson.List && len(list.Children) == 0 {
		list.Fail("there are no cases, so nothing would be tested; add one")
	}
	for _, n := range list.Elements() {
		if n.Object("name", "config", "tool", "arguments", "upstream", "grant", "time", "handle", "result", "expect") {
			cases = append(cases, readCase(n, config))
		}
	}
	return cases
}

func readCase(n *jsonc.Node, config rawjson.Value) Case {
	if own := n.Get("config"); own != nil {
		config = object(own)
	}
	input := plugin.Input{
		Tool:      n.Need("tool", `"run"`).Word(),
		Arguments: object(n.Get("arguments")),
		Upstream:  cmp.Or(n.Get("upstream").Word(), "test"),
		Time:      readTime(n.Get("time")),
		Handle:    readHandle(n.Get("handle")),
		Result:    object(n.Get("result")),
	}
	input.Grant, input.Labels = readGrant(n.Get("grant"))
	return Case{
		name: cmp.Or(n.Get("name").Word(), input.Tool), at: n.At, config: config, input: input,
		want: readAnswer(n.Need("expect", `{"decision": "allow"}`)),
	}
}

func object(n *jsonc.Node) rawjson.Value {
	if !n.Is(rawjson.Object) {
		return nil
	}
	return n.Value()
}

func readGrant(n *jsonc.Node) (name string, labels map[string]string) {
	n.Object("name", "labels")
	labels = map[string]string{}
	for _, label := range n.Get("labels").Members() {
		labels[label.Name] = label.Text()
	}
	return cmp.Or(n.Get("name").Word(), "test"), labels
}

// readTime has a fixed default, so that a case gives the same answer on any day.
func readTime(n *jsonc.Node) time.Time {
	if n == nil {
		return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	at, err := time.Parse(time.RFC3339, n.Literal.Text())
	if err != nil {
		n.MustBe(`a time such as "2026-01-02T15:04:05Z"`)
	}
	return at
}

func readHandle(n *jsonc.Node) rawjson.Value {
	if n == nil || n.Kind == rawjson.Null || !n.Object("id", "attributes") {
		return nil
	}
	n.Need("id", `"box-1"`).Word()
	if object(n.Get("attributes")) == nil {
		return n.Value().With("attributes", rawjson.Value("{}"))
	}
	return n.Value()
}

func readAnswer(n *jsonc.Node) Answer {
	if !n.Object("decision", "reason", "arguments", "result") {
		return Answer{}
	}
	return Answer{
		Decision:  n.Need("decision", `"deny"`).Choice("allow", "deny", "ask"),
		Reason:    n.Get("reason").Word(),
		Arguments: object(n.Get("arguments")),
		Result:    object(n.Get("result")),
	}
}
