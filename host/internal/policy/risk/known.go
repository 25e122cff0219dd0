package risk

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/policies"
)

// knownServer is a server whose source was reviewed. The zero value knows no tool.
type knownServer struct {
	Preset string               `json:"preset"`
	Tools  map[string]knownTool `json:"tools"`
}

type knownTool struct {
	Category  string   `json:"category"`
	Why       string   `json:"why"`
	Hide      bool     `json:"hide"`
	Arguments []string `json:"arguments"`
}

// recognise finds the known server of whose tools at least three quarters are
// here, which leaves room for its older and newer versions.
func recognise(definitions []rawjson.Value) knownServer {
	var servers []knownServer
	if err := json.Unmarshal([]byte(policies.Ratings), &servers, json.RejectUnknownMembers(true)); err != nil {
		panic(fmt.Sprintf("risk: the embedded ratings: %v", err))
	}
	for _, server := range servers {
		found := map[string]bool{}
		for _, definition := range definitions {
			name := definition.Get("name").Text()
			if _, ok := server.Tools[name]; ok {
				found[name] = true
			}
		}
		if 4*len(found) >= 3*len(server.Tools) {
			return server
		}
	}
	return knownServer{}
}

// rate declines a tool with an argument that the review did not see.
func (s knownServer) rate(definition rawjson.Value) (Rating, bool) {
	tool, ok := s.Tools[definition.Get("name").Text()]
	for name := range argumentsOf(definition).Members() {
		ok = ok && slices.Contains(tool.Arguments, name)
	}
	return Rating{Category: tool.Category, Why: tool.Why, Hide: tool.Hide, Known: true}, ok
}

func argumentsOf(definition rawjson.Value) rawjson.Value {
	return definition.Get("inputSchema").Get("properties")
}
