package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

var alwaysOpen = []string{
	"initialize", "server/discover", "ping", "tools/list", "tools/call", "subscriptions/listen", "logging/setLevel",
	"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/message",
	"notifications/tools/list_changed", "notifications/subscriptions/acknowledged",
}

// optionalMethods are the specification's other requests, each with the
// notification that opens with it.
var optionalMethods = map[string]string{
	"completion/complete":      "",
	"elicitation/create":       "notifications/elicitation/complete",
	"prompts/get":              "",
	"prompts/list":             "notifications/prompts/list_changed",
	"resources/list":           "notifications/resources/list_changed",
	"resources/read":           "",
	"resources/subscribe":      "notifications/resources/updated",
	"resources/templates/list": "",
	"resources/unsubscribe":    "",
	"roots/list":               "notifications/roots/list_changed",
	"sampling/createMessage":   "",
}

// Opens reports whether a request or notification may pass, in either direction.
func (p *Policy) Opens(method string) bool { return p.methods[method] }

// methodSet holds the open methods.
type methodSet map[string]bool

func readMethods(list *jsonc.Node, allowByDefault bool) methodSet {
	open := methodSet{}
	for _, method := range alwaysOpen {
		open[method] = true
	}
	if allowByDefault {
		open.addFamily("")
	}
	for _, n := range list.Elements() {
		open.read(n)
	}
	return open
}

func (open methodSet) read(n *jsonc.Node) {
	name := n.Word()
	prefix, wild := strings.CutSuffix(name, "*")
	switch {
	case strings.HasPrefix(strings.TrimPrefix(name, "notifications/"), "tasks/"):
		n.Fail("%s cannot be opened: tasks are never open, because their results would bypass the gateway's checks; remove it", quote(name))
	case !strings.Contains(name, "*"):
		open.add(name)
	case !wild || !open.addFamily(prefix):
		n.Fail(`%s matches no method of the specification; write a family such as "resources/*", or an exact name`, quote(name))
	}
}

func (open methodSet) add(method string) {
	open[method] = true
	if notification := optionalMethods[method]; notification != "" {
		open[notification] = true
	}
}

// addFamily opens the known methods that start with prefix, and reports whether there are any.
func (open methodSet) addFamily(prefix string) (found bool) {
	known := slices.Concat(alwaysOpen, slices.Collect(maps.Keys(optionalMethods)), slices.Collect(maps.Values(optionalMethods)))
	for _, method := range known {
		if method != "" && strings.HasPrefix(method, prefix) {
			open.add(method)
			found = true
		}
	}
	return found
}
