package config

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// reference matches ${VAR}, and $${, which stands for a literal ${.
var reference = regexp.MustCompile(`\$\$\{|\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

func checkReferences(value string) error {
	if strings.Contains(reference.ReplaceAllString(value, " "), "${") {
		return errors.New("has a malformed ${VAR}; write ${NAME} with letters, digits and '_', or $${ for a literal ${")
	}
	return nil
}

// Expand replaces each ${VAR} in the upstreams' env and headers, the store's url and the webhook's keys. Call it once,
// before starting upstreams. It is apart from Load so that commands which start
// none work without the secrets.
func (c *Config) Expand(lookup func(string) (string, bool)) diag.Problems {
	r := &report{config: c}
	r.problems = append(r.problems, c.ExpandStore(lookup)...)
	c.Approvals.expand(r, lookup)
	for _, name := range slices.Sorted(maps.Keys(c.Upstreams)) {
		upstream := c.Upstreams[name]
		upstream.expandEnv(r, lookup)
		for _, header := range slices.Sorted(maps.Keys(upstream.Headers)) {
			key := []string{"upstreams", name, "headers", header}
			upstream.Headers[header] = strings.TrimSpace(r.expand(key, upstream.Headers[header], lookup))
			if !httpguts.ValidHeaderFieldValue(upstream.Headers[header]) {
				r.add(key, "gets a line break or control character from its ${VAR}; remove that from the variable")
			}
		}
	}
	return r.problems
}

func (r *report) expand(key []string, value string, lookup func(string) (string, bool)) string {
	return reference.ReplaceAllStringFunc(value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		variable, ok := lookup(match[2 : len(match)-1])
		if !ok {
			r.add(key, "uses %s, which is not set; export it where the gateway starts", match)
		}
		return variable
	})
}

// expandNonEmpty is for a key where "" means absent, which no variable may
// bring about. It reports whether there is a value to use.
func (r *report) expandNonEmpty(key []string, value *string, lookup func(string) (string, bool)) bool {
	written, before := *value, len(r.problems)
	*value = r.expand(key, written, lookup)
	if written != "" && *value == "" && len(r.problems) == before {
		r.add(key, "uses %s, which is empty; give it a value where the gateway starts", written)
	}
	return *value != "" && len(r.problems) == before
}
