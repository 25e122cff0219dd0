// Package risk rates what a server's tools can do, from their definitions alone,
// and recommends a policy. It is deterministic and does no I/O.
package risk

import (
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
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

// stricter orders the categories; "" is below them all.
func stricter(a, b string) bool {
	order := []string{Read, Write, Execute, Secrets, Destructive, Financial}
	return slices.Index(order, a) > slices.Index(order, b)
}

func (r *Rating) recommend() {
	switch r.Category {
	case Read:
		r.Risk, r.Rule = "low", rawjson.Value(`{}`)
	case Write:
		r.Risk, r.Rule = "medium", rawjson.Value(`{"rate_limit":"30/minute"}`)
	case Execute:
		r.Risk, r.Rule = "high", rawjson.Value(`{"rate_limit":"10/minute","validate_arguments":true}`)
	case Secrets:
		r.Risk, r.Rule = "high", rawjson.Value(`{"action":"deny","reason":"This tool can expose secrets."}`)
	case Destructive:
		r.Risk, r.Hide = "critical", true
	case Financial:
		r.Risk, r.Rule = "critical", rawjson.Value(`{"action":"deny","reason":"This tool can move money."}`)
	}
	if r.Hide {
		r.Rule = nil
	}
}

// Advice is the recommended rule in a few words.
func (r Rating) Advice() string {
	rate := r.Rule.Get("rate_limit").Text()
	switch {
	case r.Hide:
		return "hide"
	case r.Rule.Get("action").Text() == "deny":
		return "deny"
	case r.Rule.Get("validate_arguments").True():
		return rate + ", validate"
	case rate != "":
		return rate
	}
	return "allow"
}
