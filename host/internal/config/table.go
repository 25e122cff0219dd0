package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// maxProblems bounds a report, since each position costs a pass over the file.
const maxProblems = 100

// report collects the problems of one file.
type report struct {
	config   *Config
	problems diag.Problems
}

func (r *report) add(key []string, format string, args ...any) {
	switch {
	case len(r.problems) < maxProblems:
		r.problems.Add(r.config.Position(key...), "%s %s", diag.Clip(toml.Key(key).String(), 120), fmt.Sprintf(format, args...))
	case len(r.problems) == maxProblems:
		r.problems.Add(diag.Position{File: r.config.Path}, "more than %d problems; mend these and run again", maxProblems)
	}
}

// table reads one TOML table. Reading a key is what makes it known, so a new key
// is one line. A bad value is reported, and its default is returned.
type table struct {
	*report
	key    []string
	values map[string]any
	known  []string
}

func (t *table) keyOf(name string) []string { return append(slices.Clone(t.key), name) }

func (t *table) fail(name, format string, args ...any) { t.add(t.keyOf(name), format, args...) }

func (t *table) has(name string) bool { return t.values[name] != nil }

func (t *table) names() []string { return slices.Sorted(maps.Keys(t.values)) }

// get reads a key of type T. A message names the type found but never the value,
// which may be a secret.
func get[T any](t *table, name, want string) (T, bool) {
	t.known = append(t.known, name)
	value, ok := t.values[name].(T)
	if !ok && t.has(name) {
		t.fail(name, "is %s; it must be %s", kindOf(t.values[name]), want)
	}
	return value, ok
}

func kindOf(value any) string {
	switch value.(type) {
	case string:
		return "text"
	case int64:
		return "a whole number"
	case float64:
		return "a decimal number"
	case bool:
		return "a boolean"
	case []any, []map[string]any:
		return "a list"
	case map[string]any:
		return "a table"
	}
	return "a date or time"
}

// read passes the table to fields, then reports the keys that it did not ask for.
func (t *table) read(fields func(*table)) {
	fields(t)
	known := make(map[string]bool, len(t.known))
	for _, name := range t.known {
		known[name] = true
	}
	for _, name := range t.names() {
		if !known[name] {
			t.fail(name, "is an unknown key; %s", t.hint(name))
		}
	}
}

func (t *table) hint(unknown string) string {
	if len(t.key) > 0 && slices.Contains([]string{"listen", "names", "origins", "data_dir"}, unknown) {
		return "move it above the first [table]"
	}
	return fmt.Sprintf("did you mean %q?", diag.Nearest(strings.ToLower(unknown), t.known))
}

// table reads a table below this one. An absent table reads as an empty one.
func (t *table) table(name string, fields func(*table)) {
	key := t.keyOf(name)
	values, _ := get[map[string]any](t, name, "a table, as in ["+diag.Clip(toml.Key(key).String(), 120)+"]")
	(&table{report: t.report, key: key, values: values}).read(fields)
}

// named reads each [kind.NAME] table.
func named[T any](t *table, kind string, fields func(t *table, name string) T) map[string]T {
	all := map[string]T{}
	t.table(kind, func(t *table) {
		for _, name := range t.names() {
			if _, ok := t.values[name].(map[string]any); !ok {
				get[map[string]any](t, name, "a table of its own, as in ["+kind+".NAME]")
				continue
			}
			if !validName.MatchString(name) {
				t.fail(name, "is not a usable name; use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit")
			}
			t.table(name, func(t *table) { all[name] = fields(t, name) })
		}
	})
	return all
}

func (t *table) text(name, fallback string) string {
	value, ok := get[string](t, name, "text in quotes")
	if !ok {
		return fallback
	}
	if strings.TrimSpace(value) == "" {
		t.fail(name, "is empty; give it a value or remove it")
		return fallback
	}
	return value
}

// parsed reads text through a parser whose errors go on from the key's name.
func parsed[T any](t *table, name string, fallback T, parse func(string) (T, error)) T {
	text := t.text(name, "")
	if text == "" {
		return fallback
	}
	value, err := parse(strings.TrimSpace(text))
	if err != nil {
		t.fail(name, "%v", err)
		return fallback
	}
	return value
}

func (t *table) choice(name, fallback string, choices ...string) string {
	return parsed(t, name, fallback, func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("is %q; use one of: %s", diag.Clip(text, 40), strings.Join(choices, ", "))
	})
}

func (t *table) flag(name string) bool {
	value, _ := get[bool](t, name, "true or false, without quotes")
	return value
}

func (t *table) count(name string, fallback, least, most int) int {
	value, ok := get[int64](t, name, "a whole number, without quotes")
	if !ok {
		return fallback
	}
	if value < int64(least) || value > int64(most) {
		t.fail(name, "is %d; it must be from %d to %d", value, least, most)
		return fallback
	}
	return int(value)
}

// path reads a path. The fallback is absolute or empty.
func (t *table) path(name, fallback string) string {
	return parsed(t, name, fallback, t.resolve)
}

func (t *table) resolve(path string) (string, error) {
	switch {
	case strings.HasPrefix(path, "~/") || strings.Contains(path, "${"):
		return "", fmt.Errorf("uses ~ or ${VAR}, which paths do not expand; write it in full, or from the folder of %s", filepath.Base(t.config.Path))
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(t.config.Dir, path), nil
}

// list reads a list of text, passing each item through parse.
func list[T any](t *table, name string, parse func(string) (T, error)) (list []T) {
	items, _ := get[[]any](t, name, `a list, as in ["one", "two"]`)
	for i, item := range items {
		text, ok := item.(string)
		if !ok {
			t.fail(name, "item %d is %s; it must be text in quotes", i+1, kindOf(item))
		} else if value, err := parse(text); err != nil {
			t.fail(name, "item %d %v", i+1, err)
		} else {
			list = append(list, value)
		}
	}
	return list
}

// pairs reads a table of text under keys of the user's choice.
func (t *table) pairs(name string, check func(key, value string) error) map[string]string {
	pairs := map[string]string{}
	t.table(name, func(t *table) {
		for _, key := range t.names() {
			value, ok := get[string](t, key, "text in quotes")
			if !ok {
				continue
			}
			if err := check(key, value); err != nil {
				t.fail(key, "%v", err)
				continue
			}
			pairs[key] = value
		}
	})
	return pairs
}

// onlyWith reports keys that would be silently ignored unless a condition holds.
func (t *table) onlyWith(holds bool, condition string, names ...string) {
	for _, name := range names {
		if !holds && t.has(name) {
			t.fail(name, "has no effect without %s; set that, or remove this key", condition)
		}
	}
}
