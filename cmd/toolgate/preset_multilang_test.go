package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func askForSession(c client, name, language string) answer {
	c.t.Helper()
	return c.call("sandbox_session", fmt.Sprintf(`{"action": "create", "name": %q, "language": %q}`, name, language))
}

func createdSessionID(c client, name, language string) string {
	c.t.Helper()
	var created struct{ Data struct{ ID string } }
	must(c.t, json.Unmarshal([]byte(askForSession(c, name, language).allowed("Session created").text), &created))
	return created.Data.ID
}

// cannotNameSession tries every call that names a session.
func cannotNameSession(c client, key string) {
	c.t.Helper()
	for _, action := range []string{"get", "pause", "resume", "extend", "destroy"} {
		c.call("sandbox_session", fmt.Sprintf(`{"action": %q, "name": %q, "ttl": 60}`, action, key)).denied("not_owner")
	}
	for tool, rest := range map[string]string{
		"sandbox_execute":  `"language": "python", "code": "1"`,
		"sandbox_install":  `"packages": ["numpy"]`,
		"sandbox_file_ops": `"operation": "read", "path": "a"`,
	} {
		c.call(tool, fmt.Sprintf(`{"session": %q, %s}`, key, rest)).denied("not_owner")
	}
}

func TestPresetMultilangCarriesATask(t *testing.T) {
	t.Parallel()
	_, alice, bob := servePreset(t, "multilang-sandbox", "grant")
	equal(t, "tools", offeredTools(alice), "sandbox_execute sandbox_file_ops sandbox_install sandbox_session")
	id := createdSessionID(alice, "work", "python")
	bobs := createdSessionID(bob, "work", "python") // another process, so the name is free
	alice.call("sandbox_install", `{"session": "work", "packages": ["numpy", "pandas"]}`).allowed(`"success":true`)
	alice.call("sandbox_file_ops", `{"session": "`+id+`", "operation": "write", "path": "a.csv", "content": "hi"}`).allowed()
	alice.call("sandbox_execute", `{"session": "work", "language": "python", "code": "import pandas"}`).allowed(id)
	alice.call("sandbox_execute", `{"language": "bash", "code": "date"}`).allowed("pool")
	alice.call("sandbox_file_ops", `{"session": "work", "operation": "read", "path": "a.csv"}`).allowed("[104,105]")
	alice.call("sandbox_session", `{"action": "extend", "name": "work", "ttl": 600}`).allowed()
	alice.call("sandbox_session", `{"action": "destroy", "name": "work"}`).allowed()
	cannotNameSession(alice, id)
	bob.call("sandbox_session", `{"action": "get", "name": "work"}`).allowed(bobs)
}

func TestPresetMultilangKeepsGrantsApartInOneProcess(t *testing.T) {
	t.Parallel()
	g, alice, bob := servePreset(t, "multilang-sandbox", "shared")
	own := createdSessionID(bob, "bobs", "python")
	checkApart := func(id string) {
		t.Helper()
		before := len(g.upstream.calls())
		for _, key := range []string{"alices", id} {
			cannotNameSession(bob, key)
			askForSession(bob, key, "python").denied("not_owner")
		}
		bob.call("sandbox_inspect", `{"target": "sessions"}`).denied("tool_denied")
		bob.call("sandbox_security", `{"action": "events"}`).denied("tool_denied")
		g.forwarded(before)
		listed := bob.call("sandbox_session", `{"action": "list"}`).allowed(own)
		equal(t, "copies of bob's id", strings.Count(listed.body, own), 2)
		lacks(t, listed.body, id, "alices")
		alice.call("sandbox_session", `{"action": "get", "name": "alices"}`).allowed(id, "active")
	}
	first := createdSessionID(alice, "alices", "python")
	checkApart(first)

	// Sessions end with the process, and so must their records.
	g.kill()
	g.start()
	alice, bob = g.as("alice").session(), g.as("bob").session()
	cannotNameSession(alice, first)
	own = createdSessionID(bob, "bobs", "python")
	checkApart(createdSessionID(alice, "alices", "python"))
}

func TestPresetMultilangJudgesPackagesByLanguage(t *testing.T) {
	t.Parallel()
	_, alice, _ := servePreset(t, "multilang-sandbox", "grant")
	install := func(session, name string) answer {
		return alice.call("sandbox_install", fmt.Sprintf(`{"session": %q, "packages": [%q]}`, session, name))
	}
	createdSessionID(alice, "py", "python")
	js := createdSessionID(alice, "js", "javascript")
	install("py", "numpy").allowed("numpy")
	install("js", "numpy").denied("plugin_denied", "npm", "numpy")
	install(js, "numpy").denied("plugin_denied", "npm", "numpy")
	install("js", "lodash").allowed("lodash")
	install("py", "lodash").denied("plugin_denied", "pip", "lodash")
}

func TestPresetMultilangBoundsSessions(t *testing.T) {
	t.Parallel()
	_, alice, bob := servePreset(t, "multilang-sandbox", "shared")
	for _, ttl := range []string{"-1", "7201", `"60"`} {
		alice.call("sandbox_session", `{"action": "create", "name": "a", "language": "go", "ttl": `+ttl+`}`).denied("argument_denied", "ttl")
	}
	for _, timeout := range []string{"-1", "300001"} {
		alice.call("sandbox_execute", `{"language": "go", "code": "", "timeout": `+timeout+`}`).denied("argument_denied", "timeout")
	}
	alice.call("sandbox_session", `{"action": "Destroy", "name": "a"}`).denied("argument_denied", "action")

	askForSession(alice, "unlucky", "go").allowed(`"success":false`)
	alice.call("sandbox_session", `{"action": "create", "name": "a", "language": "go", "ttl": 0}`).allowed()
	createdSessionID(alice, "b", "go")
	createdSessionID(alice, "c", "go")
	askForSession(alice, "d", "go").denied("capacity_reached")
	createdSessionID(bob, "e", "go")
	alice.call("sandbox_session", `{"action": "destroy", "name": "c"}`).allowed()
	createdSessionID(alice, "d", "go")

	const extend = `{"action": "extend", "name": "a", "ttl": 7200}`
	alice.call("sandbox_session", extend).allowed()
	alice.call("sandbox_session", extend).denied("argument_denied", "14400")

	for range 3 { // seven calls have reached the server
		alice.call("sandbox_session", `{"action": "list"}`).allowed()
	}
	alice.call("sandbox_session", `{"action": "list"}`).denied("rate_limited", "10 calls per minute")
}
