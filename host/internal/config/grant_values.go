package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// GrantDir is the name in ${grant.dir}.
const GrantDir = "dir"

var grantValues = []string{GrantDir}

// grantReference matches ${grant.NAME}, and the same after a second $, which stands for itself.
var grantReference = regexp.MustCompile(`\$?\$\{grant\.([A-Za-z0-9._-]*)\}`)

// template is text and the names of a grant's values in turn, starting and ending with text.
// It is split once, so that no value is ever searched for references.
type template []string

// parseTemplate passes the text between references through plain.
func parseTemplate(text string, plain func(string) string) template {
	t, done := template{""}, 0
	for _, m := range grantReference.FindAllStringSubmatchIndex(text, -1) {
		t[len(t)-1] += plain(text[done:m[0]])
		if match := text[m[0]:m[1]]; strings.HasPrefix(match, "$$") {
			t[len(t)-1] += match[1:]
		} else {
			t = append(t, text[m[2]:m[3]], "")
		}
		done = m[1]
	}
	t[len(t)-1] += plain(text[done:])
	return t
}

func verbatim(text string) string { return text }

func (t template) fill(value func(name string) (string, error)) (string, error) {
	var filled strings.Builder
	for i, part := range t {
		if i%2 == 1 {
			var err error
			if part, err = value(part); err != nil {
				return "", err
			}
		}
		filled.WriteString(part)
	}
	return filled.String(), nil
}

// checkGrantValues refuses an unknown name, and any name where one process serves all grants.
func checkGrantValues(text, isolation string) error {
	_, err := parseTemplate(text, verbatim).fill(func(name string) (string, error) {
		if !slices.Contains(grantValues, name) {
			return "", fmt.Errorf("uses ${grant.%s}, which is unknown; did you mean ${grant.%s}?", diag.Clip(name, 64), diag.Nearest(name, grantValues))
		}
		if isolation == IsolateShared {
			return "", fmt.Errorf(`uses ${grant.%s}, but with isolation = "shared" one process serves every grant; remove one of the two`, name)
		}
		return "", nil
	})
	return err
}

// ForGrant is the upstream's command and env with each ${grant.NAME} replaced by value(NAME).
func (u *Upstream) ForGrant(value func(name string) (string, error)) (command []string, env map[string]string, err error) {
	command, env = slices.Clone(u.Command), maps.Clone(u.Env)
	for i := 1; i < len(command) && err == nil; i++ {
		command[i], err = parseTemplate(command[i], verbatim).fill(value)
	}
	for name, t := range u.envTemplates {
		if err == nil {
			env[name], err = t.fill(value)
		}
	}
	return command, env, err
}

// expandEnv leaves each ${grant.NAME} as written in Env, and keeps its place for ForGrant.
func (u *Upstream) expandEnv(r *report, lookup func(string) (string, bool)) {
	u.envTemplates = map[string]template{}
	for _, name := range slices.Sorted(maps.Keys(u.Env)) {
		t := parseTemplate(u.Env[name], func(text string) string {
			return r.expand([]string{"upstreams", u.Name, "env", name}, text, lookup)
		})
		u.Env[name], _ = t.fill(func(name string) (string, error) { return "${grant." + name + "}", nil })
		if len(t) > 1 {
			u.envTemplates[name] = t
		}
	}
}
