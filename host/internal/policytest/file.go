package policytest

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// File is a file of test cases.
type File struct {
	Policy   string // an absolute path, or "builtin:NAME"
	PolicyAt diag.Position

	tools map[string]rawjson.Value // nil if none are given
	start time.Time
	cases []*testCase
}

// ReadFile reads a test file. It is nil if there is a problem.
func ReadFile(path string) (*File, diag.Problems) {
	var problems diag.Problems
	text, err := diag.ReadText(path)
	if err != nil {
		problems.Add(diag.Position{File: path}, "cannot read the test file: %v", err)
		return nil, problems
	}
	root := jsonc.Read(path, text, &problems)
	if !root.Is(rawjson.Object) || len(problems) > 0 {
		return nil, problems
	}
	// First and alone: the rest of a newer format would only add noise.
	if version := root.Need("version", `"1"`); version != nil && version.Value().Text() != "1" {
		version.Fail(`this toolgate reads test files of version "1" only; write that, in quotes, or upgrade toolgate`)
		return nil, problems
	}
	root.Object("version", "policy", "tools", "upstream", "start", "cases")
	f := &File{start: readStart(root.Get("start"))}
	if n := root.Need("policy", `"policy.json"`); n != nil {
		if f.Policy, f.PolicyAt = n.Word(), n.At; !strings.HasPrefix(f.Policy, config.PresetPrefix) {
			f.Policy = pathAt(n)
		}
	}
	f.tools = readTools(root.Get("tools"), &problems)
	f.cases = readCases(root.Need("cases", `[{"tool": "run", "expect": "allow"}]`), cmp.Or(root.Get("upstream").Word(), "test"))
	if problems.Err() != nil {
		return nil, problems
	}
	return f, problems
}

// pathAt is the absolute form of a path that starts at the folder of n's file.
func pathAt(n *jsonc.Node) string {
	path := n.Literal.Text()
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(n.At.File), path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		n.Fail("%v", err)
	}
	return path
}

func readStart(n *jsonc.Node) time.Time {
	if !n.Is(rawjson.String) {
		return time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)
	}
	start, err := time.Parse(time.RFC3339, n.Text())
	if err != nil || start.Year() < 1971 || start.Year() > 2100 {
		n.MustBe(`a time from 1971 to 2100, such as "2030-01-07T12:00:00Z"`)
	}
	return start
}

// readTools takes a list of definitions, or the path of a catalogue or pins file.
func readTools(n *jsonc.Node, problems *diag.Problems) map[string]rawjson.Value {
	if n != nil && n.Kind == rawjson.String {
		n = readToolsFile(n, problems)
	}
	if n == nil {
		return nil
	}
	if n.Kind != rawjson.List && n.Kind != rawjson.Object {
		n.MustBe("a list of tool definitions, or the path of a file of them")
	}
	tools := map[string]rawjson.Value{}
	for _, tool := range n.Children {
		if !tool.Is(rawjson.Object) {
			continue
		}
		name := tool.Need("name", `"run"`).Word()
		if tools[name] != nil {
			tool.Fail("the tool %q is defined twice; remove one", name)
		}
		tools[name] = objectAt(tool)
	}
	return tools
}

func readToolsFile(n *jsonc.Node, problems *diag.Problems) *jsonc.Node {
	path := pathAt(n)
	text, err := diag.ReadText(path)
	if err != nil {
		n.Fail("cannot read the tool definitions: %v", err)
		return nil
	}
	root := jsonc.Read(diag.Short(path), text, problems)
	if root != nil && root.Kind == rawjson.Object {
		return root.Need("tools", "[]")
	}
	return root
}

// valueAt is absent if n is, or if the file is unsound, as Value must not meet.
func valueAt(n *jsonc.Node) rawjson.Value {
	if n == nil || n.ProblemCount() > 0 {
		return nil
	}
	return n.Value()
}

func objectAt(n *jsonc.Node) rawjson.Value {
	if !n.Is(rawjson.Object) {
		return nil
	}
	return valueAt(n)
}
