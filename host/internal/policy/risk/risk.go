// Package risk rates what a server's tools can do, from their definitions alone,
// and recommends a policy. It is deterministic and does no I/O.
package risk

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/policies"
)

// The categories.
const (
	Read        = "Read"
	Write       = "Write"
	Execute     = "Execute"
	Secrets     = "Secrets"
	Destructive = "Destructive"
	Financial   = "Financial"
)

// Report rates a server's tools, in the server's order.
type Report struct {
	Preset string   `json:"preset"` // of the known server that these tools belong to, or ""
	Tools  []Rating `json:"tools"`
}

// Rating is the verdict on one tool. Tool is the server's text, and so untrusted.
type Rating struct {
	Tool     string        `json:"tool"`
	Category string        `json:"category"`
	Risk     string        `json:"risk"` // low, medium, high or critical
	Why      string        `json:"why"`
	Unsure   bool          `json:"unsure"`        // the evidence was thin or mixed, and the stricter reading won
	Known    bool          `json:"known"`         // from the preset's data, not from the general rules
	Rule     rawjson.Value `json:"rule,omitzero"` // the recommended entry under "tools"; absent if Hide
	Hide     bool          `json:"hide"`
}

// Rate rates the entries of a tools/list result. A name that is given twice gets
// one rating, the stricter.
func Rate(definitions []rawjson.Value) Report {
	server := recognise(definitions)
	report := Report{Preset: server.Preset}
	places := map[string]int{}
	for _, definition := range definitions {
		rating, known := server.rate(definition)
		if !known {
			rating = weigh(definition)
		}
		rating.Tool = definition.Get("name").Text()
		rating.recommend()
		if place, seen := places[rating.Tool]; !seen {
			places[rating.Tool] = len(report.Tools)
			report.Tools = append(report.Tools, rating)
		} else if stricter(rating.Category, report.Tools[place].Category) {
			report.Tools[place] = rating
		}
	}
	return report
}

// profile is what goes with a category.
type profile struct {
	category, verbs, meaning, risk, advice, rule string
}

// profiles has the least strict category first. One without a rule is hidden.
var profiles = []profile{
	{Read, readVerbs, "Only reads", "low", "allow", `{}`},
	{Write, writeVerbs, "Can change things", "medium", "30/minute", `{"rate_limit":"30/minute"}`},
	{Execute, executeVerbs, "Can run code or start work", "high", "10/minute, validate", `{"rate_limit":"10/minute","validate_arguments":true}`},
	{Secrets, "", "Can expose secrets", "high", "deny", `{"action":"deny","reason":"This tool can expose secrets."}`},
	{Destructive, destructiveVerbs, "Can destroy data", "critical", "hide", ""},
	{Financial, financialVerbs, "Can move money", "critical", "deny", `{"action":"deny","reason":"This tool can move money."}`},
}

// rank is a category's place in profiles; "" is below them all.
func rank(category string) int {
	return slices.IndexFunc(profiles, func(p profile) bool { return p.category == category })
}

func stricter(a, b string) bool { return rank(a) > rank(b) }

func (r *Rating) recommend() {
	p := profiles[rank(r.Category)]
	if r.Risk, r.Hide = p.risk, r.Hide || p.rule == ""; !r.Hide {
		r.Rule = rawjson.Value(p.rule)
	}
}

// Advice is the recommended rule in a few words.
func (r Rating) Advice() string {
	if r.Hide {
		return "hide"
	}
	return profiles[rank(r.Category)].advice
}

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
	for name := range definition.Get("inputSchema").Get("properties").Members() {
		ok = ok && slices.Contains(tool.Arguments, name)
	}
	return Rating{Category: tool.Category, Why: tool.Why, Hide: tool.Hide, Known: true}, ok
}
