package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/toolgate-mcp/toolgate/policies"
)

// row is one thing that is measured: a program, its upstream and the calls that it gets.
type row struct {
	name     string
	program  string // "" for the gateway
	upstream string // "stdio", "http" or "https"
	policy   string
	call     call
	sessions bool // the calls name sessions, which must be created first
	modern   bool // the client speaks revision 2026-07-28
	grants   int  // besides the first

	against string  // the row that its CPU is compared with
	most    float64 // the target for that ratio, if there is one
}

const (
	proxy      = "ReverseProxy"
	proxyTLS   = "ReverseProxy, TLS upstream"
	proxyLarge = "ReverseProxy, 32 KB argument"
	nginx      = "nginx"
	overHTTP   = "HTTP upstream"
)

var (
	plainRow = row{name: overHTTP, upstream: "http", policy: ruleAndLimit(1), call: padded(callSize), against: proxy, most: 1.1}

	rows = []row{
		{name: proxy, program: proxy, upstream: "http", call: padded(callSize)},
		{name: proxyTLS, program: proxy, upstream: "https", call: padded(callSize)},
		{name: proxyLarge, program: proxy, upstream: "http", call: execute},
		{name: nginx, program: nginx, upstream: "http", call: padded(callSize)},
		{name: "stdio upstream", upstream: "stdio", policy: ruleAndLimit(1), call: padded(callSize), against: proxy, most: 0.7},
		{name: "schema and handle", upstream: "stdio", policy: withoutPlugins(preset()), call: install, sessions: true, against: proxy, most: 0.85},
		{name: "package-allowlist too", upstream: "stdio", policy: preset(), call: install, sessions: true, against: proxy, most: 1.2},
		{name: "32 KB argument", upstream: "stdio", policy: preset(), call: execute, sessions: true, against: proxyLarge},
		plainRow,
		{name: "TLS upstream", upstream: "https", policy: ruleAndLimit(1), call: padded(callSize), against: proxyTLS, most: 1.1},
		{name: "client of 2026-07-28", upstream: "http", policy: ruleAndLimit(1), call: padded(callSize), modern: true, against: proxy},
		{name: "10,000 grants and 1,000 tools", upstream: "http", policy: ruleAndLimit(1000), call: padded(callSize), grants: 9999, against: overHTTP, most: 1.25},
	}
)

// chooseRows is the rows that match, with those that they are compared with.
func chooseRows(wanted *regexp.Regexp) (chosen []row) {
	needed := map[string]bool{}
	for _, r := range rows {
		if wanted.MatchString(r.name) {
			needed[r.name], needed[r.against] = true, true
		}
	}
	for _, r := range rows {
		if needed[r.name] {
			chosen = append(chosen, r)
		}
	}
	return chosen
}

func ruleAndLimit(tools int) string {
	const rules = `{"require": [{"conditions": [{"path": "args.session", "op": "regex", "value": "^[a-z0-9-]+$"}]}],
		"limits": [{"counter": "calls", "window": "minute", "max": 1000000000}]}`
	entries := []string{`"sandbox_install": ` + rules}
	for i := range tools - 1 {
		entries = append(entries, fmt.Sprintf(`"tool_%d": %s`, i, rules))
	}
	return `{"version": "1", "default": "deny", "tools": {` + strings.Join(entries, ",") + `}}`
}

// preset is the multi-language sandbox's policy, with limits that the load does not reach.
func preset() string {
	text, _ := policies.Text("multilang-sandbox")
	return strings.NewReplacer(`"10/minute"`, `"1000000000/minute"`, `{ "max": 3 }`, `{ "max": 1000 }`).Replace(string(text))
}

func withoutPlugins(policy string) string {
	return regexp.MustCompile(`(?s)"plugins": \[.*?}]`).ReplaceAllString(policy, `"plugins": []`)
}

// call is a tool, and the arguments that follow "session".
type call struct{ tool, arguments string }

var (
	install = call{"sandbox_install", `"packages":["numpy","pandas"]`}
	// Code has quotes and line ends, which cost a JSON reader more than letters do.
	execute = call{"sandbox_execute", `"language":"python","code":"` + strings.Repeat(codeLine, 32<<10/len(codeLine)) + `"`}
)

const codeLine = `    totals[row[\"name\"]] = totals.get(row[\"name\"], 0) + float(row[\"price\"]) * count\n    count += 1\n`

// padded makes a request of about that size.
func padded(size int) call {
	const rest = 160
	return call{install.tool, install.arguments + `,"note":"` + strings.Repeat("x", size-rest) + `"`}
}
