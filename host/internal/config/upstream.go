package config

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Upstream is an MCP server behind the gateway. Exactly one of Command, URL and
// Builtin is set.
type Upstream struct {
	Name         string
	Command      []string
	Env          map[string]string
	Dir          string   // the command's working directory
	User         string   // who the command runs as; empty for the gateway's user
	Write        []string // where it may write, besides its own folder and those that Command names
	NoNetwork    bool
	Unconfined   bool
	URL          string
	Headers      map[string]string
	Builtin      string
	Isolation    string // IsolateGrant, IsolateSession or IsolateShared
	Protocol     string // a revision, or empty to find out
	Policy       string // a path or "builtin:NAME"; empty for none
	Pins         string // the file of pinned tool definitions; empty for none
	Timeout      time.Duration
	StartTimeout time.Duration
	IdleTimeout  time.Duration
	StopTimeout  time.Duration // between closing a child's stdin and SIGTERM

	envTemplates map[string]template // set by Expand, for each value of Env that has a ${grant.NAME}
}

// What gets a process or upstream session of its own.
const (
	IsolateGrant   = "grant"
	IsolateSession = "session"
	IsolateShared  = "shared"
)

func readUpstream(t *table, name string) *Upstream {
	isolation := t.choice("isolation", IsolateGrant, IsolateGrant, IsolateSession, IsolateShared)
	u := &Upstream{
		Name:         name,
		Command:      readCommand(t, isolation),
		Env:          t.pairs("env", func(name, value string) error { return checkEnv(name, value, isolation) }),
		Dir:          t.path("dir", t.config.Dir),
		User:         t.text("user", ""),
		Write:        list(t, "write", func(path string) (string, error) { return readWritable(t, path) }),
		NoNetwork:    turnedOff(t, "network"),
		Unconfined:   turnedOff(t, "confine"),
		URL:          parsed(t, "url", "", parseURL),
		Headers:      readHeaders(t),
		Builtin:      t.choice("builtin", "", "practice"),
		Isolation:    isolation,
		Protocol:     t.choice("protocol", "auto", "auto", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"),
		Policy:       readPolicy(t),
		Pins:         t.path("pins", ""),
		Timeout:      t.duration("timeout", 10*time.Minute),
		StartTimeout: t.duration("start_timeout", 30*time.Second),
		IdleTimeout:  t.duration("idle_timeout", 15*time.Minute),
		StopTimeout:  t.duration("stop_timeout", 10*time.Second),
	}
	if u.Protocol == "auto" {
		u.Protocol = ""
	}
	checkKind(t)
	t.onlyWith(!u.Unconfined, "confine = true", "write")
	t.onlyWith(!u.Unconfined || !u.NoNetwork, "confine = true", "network")
	return u
}

// turnedOff reads a flag whose default is true.
func turnedOff(t *table, name string) bool { return !t.flag(name) && t.values[name] == false }

func readWritable(t *table, path string) (string, error) {
	if strings.TrimSpace(path) == "" {
		return "", errors.New("is empty; give it a path or remove it")
	}
	return t.resolve(path)
}

func checkKind(t *table) {
	kinds := slices.DeleteFunc([]string{"command", "url", "builtin"}, func(kind string) bool { return !t.has(kind) })
	switch len(kinds) {
	case 0:
		t.add(t.key, `names no server; set command = ["program", "argument"], url = "https://…" or builtin = "practice"`)
	case 1:
		t.onlyWith(t.has("command"), "command", "env", "dir", "user", "write", "network", "confine", "stop_timeout")
		t.onlyWith(t.has("url"), "url", "headers")
	default:
		t.fail(kinds[1], "cannot stand beside %s; keep one of them", kinds[0])
	}
}

func readCommand(t *table, isolation string) []string {
	if items, ok := t.values["command"].([]any); ok && (len(items) == 0 || items[0] == "") {
		t.fail("command", `names no program; write it as ["program", "argument"]`)
	} else if ok && grantReference.MatchString(fmt.Sprint(items[0])) {
		t.fail("command", "has a ${grant.NAME} in its program, but those work only in arguments")
	}
	return list(t, "command", func(argument string) (string, error) {
		if strings.ContainsRune(argument, 0) {
			return "", errors.New("holds a NUL character; remove it")
		}
		return argument, checkGrantValues(argument, isolation)
	})
}

// PresetPrefix starts the name of a built-in policy, where a path could stand.
const PresetPrefix = "builtin:"

func readPolicy(t *table) string {
	return parsed(t, "policy", "", func(text string) (string, error) {
		if strings.HasPrefix(text, PresetPrefix) {
			return text, nil
		}
		return t.resolve(text)
	})
}

func checkEnv(name, value, isolation string) error {
	if name == "" || strings.ContainsAny(name, "= \x00") {
		return errors.New("is not a variable name; use letters, digits and '_'")
	}
	if strings.ContainsRune(value, 0) {
		return errors.New("holds a NUL character; remove it")
	}
	if err := checkGrantValues(value, isolation); err != nil {
		return err
	}
	return checkReferences(grantReference.ReplaceAllString(value, " "))
}

func readHeaders(t *table) map[string]string {
	seen := map[string]bool{}
	return t.pairs("headers", func(name, value string) error {
		canonical := http.CanonicalHeaderKey(name)
		repeated := seen[canonical]
		seen[canonical] = true
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("is not a header name; use letters, digits and '-'")
		case repeated:
			return errors.New("is given twice, in different case; keep one")
		case setByGateway(canonical):
			return errors.New("is set by the gateway itself; remove it")
		case !httpguts.ValidHeaderFieldValue(value):
			return errors.New("holds a line break or control character; remove it")
		}
		return checkReferences(value)
	})
}

func setByGateway(header string) bool {
	return strings.HasPrefix(header, "Mcp-Param-") || slices.Contains([]string{
		"Accept", "Connection", "Content-Length", "Content-Type", "Host", "Transfer-Encoding",
		"Mcp-Method", "Mcp-Name", "Mcp-Protocol-Version", "Mcp-Session-Id",
	}, header)
}
