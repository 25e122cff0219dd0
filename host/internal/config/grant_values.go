package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// grantDir is the name in ${grant.dir}, the only value that a grant has.
const grantDir = "dir"

// grantReference matches ${grant.NAME}, and the same after a second $, which stands for itself.
var grantReference = regexp.MustCompile(`\$?\$\{grant\.([A-Za-z0-9._-]*)\}`)

// template is the text around each ${grant.dir}. It is split once, so that no value is
// ever searched for references.
type template []string

// parseTemplate passes the text between references through plain.
func parseTemplate(text string, plain func(string) string) template {
	t, done := template{""}, 0
	for _, m := range grantReference.FindAllStringIndex(text, -1) {
		t[len(t)-1] += plain(text[done:m[0]])
		if match := text[m[0]:m[1]]; strings.HasPrefix(match, "$$") {
			t[len(t)-1] += match[1:]
		} else {
			t = append(t, "")
		}
		done = m[1]
	}
	t[len(t)-1] += plain(text[done:])
	return t
}

// checkGrantValues refuses an unknown name, and any name where one process serves all grants.
func checkGrantValues(text, isolation string) error {
	for _, m := range grantReference.FindAllStringSubmatch(text, -1) {
		switch name := m[1]; {
		case strings.HasPrefix(m[0], "$$"):
		case name != grantDir:
			return fmt.Errorf("uses ${grant.%s}, which is unknown; did you mean ${grant.%s}?", diag.Clip(name, 64), grantDir)
		case isolation == IsolateShared:
			return fmt.Errorf(`uses ${grant.%s}, but with isolation = "shared" one process serves every grant; remove one of the two`, name)
		}
	}
	return nil
}

// ForGrant is the upstream's command and env with each ${grant.dir} replaced by value("dir").
func (u *Upstream) ForGrant(value func(name string) (string, error)) (command []string, env map[string]string, err error) {
	fill := func(t template) string {
		var dir string
		if len(t) > 1 && err == nil {
			dir, err = value(grantDir)
		}
		return strings.Join(t, dir)
	}
	command, env = slices.Clone(u.Command), maps.Clone(u.Env)
	for i := 1; i < len(command); i++ {
		command[i] = fill(parseTemplate(command[i], func(text string) string { return text }))
	}
	for name, t := range u.envTemplates {
		env[name] = fill(t)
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
		u.Env[name] = strings.Join(t, "${grant."+grantDir+"}")
		if len(t) > 1 {
			u.envTemplates[name] = t
		}
	}
}
