package pin

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

const version = "1"

// Parse reads a pins file. The Pins are nil if it has an error.
func Parse(file string, text []byte) (*Pins, diag.Problems) {
	var problems diag.Problems
	root := jsonc.Read(file, text, &problems)
	if !root.Is(rawjson.Object) {
		return nil, problems
	}
	// First and alone: the rest of a newer format would only add noise.
	if given := root.Need("version", `"1"`); given != nil && given.Value().Text() != version {
		given.Fail("this toolgate reads pins of version %q only; upgrade it, or remove the file and run toolgate pin", version)
		return nil, problems
	}
	root.Object("version", "tools")
	definitions := readTools(root.Need("tools", "{}"))
	if problems.Err() != nil {
		return nil, problems
	}
	return New(definitions), problems
}

func readTools(tools *jsonc.Node) map[string]rawjson.Value {
	definitions := map[string]rawjson.Value{}
	for _, tool := range tools.Members() {
		if tool.ProblemCount() > 0 { // Value needs a sound file
			break
		}
		definitions[tool.Name] = tool.Value()
		if name := definitions[tool.Name].Get("name"); name.Kind() != rawjson.String || name.Text() != tool.Name {
			tool.MustBe(`a tool's definition with the same "name"`)
		}
	}
	return definitions
}

// Format is the text of a pins file: sorted, indented, and with nothing in it that a
// reviewer cannot see. It fails rather than give a text that would not load.
func (p *Pins) Format() ([]byte, error) {
	tools := map[string]rawjson.Value{}
	for name, tool := range p.tools {
		tools[name] = tool.definition
	}
	text, err := json.Marshal(struct {
		Version string                   `json:"version"`
		Tools   map[string]rawjson.Value `json:"tools"`
	}{version, tools}, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	if text = append(diag.VisibleJSON(text), '\n'); len(text) > diag.MaxFileSize {
		return nil, fmt.Errorf("the definitions take more than %d MiB", diag.MaxFileSize>>20)
	}
	if _, problems := Parse("", text); problems.Err() != nil {
		return nil, fmt.Errorf("the definitions cannot be pinned: %s", problems[0].Message)
	}
	return text, nil
}
