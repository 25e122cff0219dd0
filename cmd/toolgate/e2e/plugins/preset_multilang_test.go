package plugins_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func askForSession(c harness.Client, name, language string) harness.Answer {
	c.T.Helper()
	return c.Call("sandbox_session", fmt.Sprintf(`{"action": "create", "name": %q, "language": %q}`, name, language))
}

func createdSessionID(c harness.Client, name, language string) string {
	c.T.Helper()
	var created struct{ Data struct{ ID string } }
	assert.Must(c.T, json.Unmarshal([]byte(askForSession(c, name, language).Allowed("Session created").Text), &created))
	return created.Data.ID
}

// cannotNameSession tries every call that names a session.
func cannotNameSession(c harness.Client, key string) {
	c.T.Helper()
	for _, action := range []string{"get", "pause", "resume", "extend", "destroy"} {
		c.Call("sandbox_session", fmt.Sprintf(`{"action": %q, "name": %q, "ttl": 60}`, action, key)).Denied("not_owner")
	}
	for tool, rest := range map[string]string{
		"sandbox_execute":  `"language": "python", "code": "1"`,
		"sandbox_install":  `"packages": ["numpy"]`,
		"sandbox_file_ops": `"operation": "read", "path": "a"`,
	} {
		c.Call(tool, fmt.Sprintf(`{"session": %q, %s}`, key, rest)).Denied("not_owner")
	}
}

func TestPresetMultilangCarriesATask(t *testing.T) {
	t.Parallel()
	_, alice, bob := servePreset(t, "multilang-sandbox", "grant")
	assert.Equal(t, "tools", offeredTools(alice), "sandbox_execute sandbox_file_ops sandbox_install sandbox_session")
	id := createdSessionID(alice, "work", "python")
	bobs := createdSessionID(bob, "work", "python") // another process, so the name is free
	alice.Call("sandbox_install", `{"session": "work", "packages": ["numpy", "pandas"]}`).Allowed(`"success":true`)
	alice.Call("sandbox_file_ops", `{"session": "`+id+`", "operation": "write", "path": "a.csv", "content": "hi"}`).Allowed()
	alice.Call("sandbox_execute", `{"session": "work", "language": "python", "code": "import pandas"}`).Allowed(id)
	alice.Call("sandbox_execute", `{"language": "bash", "code": "date"}`).Allowed("pool")
	alice.Call("sandbox_file_ops", `{"session": "work", "operation": "read", "path": "a.csv"}`).Allowed("[104,105]")
	alice.Call("sandbox_session", `{"action": "extend", "name": "work", "ttl": 600}`).Allowed()
	alice.Call("sandbox_session", `{"action": "destroy", "name": "work"}`).Allowed()
	cannotNameSession(alice, id)
	bob.Call("sandbox_session", `{"action": "get", "name": "work"}`).Allowed(bobs)
}

func TestPresetMultilangKeepsGrantsApartInOneProcess(t *testing.T) {
	t.Parallel()
	g, alice, bob := servePreset(t, "multilang-sandbox", "shared")
	own := createdSessionID(bob, "bobs", "python")
	checkApart := func(id string) {
		t.Helper()
		before := len(g.Upstream.Calls())
		for _, key := range []string{"alices", id} {
			cannotNameSession(bob, key)
			askForSession(bob, key, "python").Denied("not_owner")
		}
		bob.Call("sandbox_inspect", `{"target": "sessions"}`).Denied("tool_denied")
		bob.Call("sandbox_security", `{"action": "events"}`).Denied("tool_denied")
		g.Forwarded(before)
		listed := bob.Call("sandbox_session", `{"action": "list"}`).Allowed(own)
		assert.Equal(t, "copies of bob's id", strings.Count(listed.Body, own), 2)
		assert.Lacks(t, listed.Body, id, "alices")
		alice.Call("sandbox_session", `{"action": "get", "name": "alices"}`).Allowed(id, "active")
	}
	first := createdSessionID(alice, "alices", "python")
	checkApart(first)

	// Sessions end with the process, and so must their records.
	g.Kill()
	g.Start()
	alice, bob = g.As("alice").Session(), g.As("bob").Session()
	cannotNameSession(alice, first)
	own = createdSessionID(bob, "bobs", "python")
	checkApart(createdSessionID(alice, "alices", "python"))
}

func TestPresetMultilangJudgesPackagesByLanguage(t *testing.T) {
	t.Parallel()
	_, alice, _ := servePreset(t, "multilang-sandbox", "grant")
	install := func(session, name string) harness.Answer {
		return alice.Call("sandbox_install", fmt.Sprintf(`{"session": %q, "packages": [%q]}`, session, name))
	}
	createdSessionID(alice, "py", "python")
	js := createdSessionID(alice, "js", "javascript")
	install("py", "numpy").Allowed("numpy")
	install("js", "numpy").Denied("plugin_denied", "npm", "numpy")
	install(js, "numpy").Denied("plugin_denied", "npm", "numpy")
	install("js", "lodash").Allowed("lodash")
	install("py", "lodash").Denied("plugin_denied", "pip", "lodash")
}

func TestPresetMultilangBoundsSessions(t *testing.T) {
	t.Parallel()
	_, alice, bob := servePreset(t, "multilang-sandbox", "shared")
	for _, ttl := range []string{"-1", "7201", `"60"`} {
		alice.Call("sandbox_session", `{"action": "create", "name": "a", "language": "go", "ttl": `+ttl+`}`).Denied("argument_denied", "ttl")
	}
	for _, timeout := range []string{"-1", "300001"} {
		alice.Call("sandbox_execute", `{"language": "go", "code": "", "timeout": `+timeout+`}`).Denied("argument_denied", "timeout")
	}
	alice.Call("sandbox_session", `{"action": "Destroy", "name": "a"}`).Denied("argument_denied", "action")

	askForSession(alice, "unlucky", "go").Allowed(`"success":false`)
	alice.Call("sandbox_session", `{"action": "create", "name": "a", "language": "go", "ttl": 0}`).Allowed()
	createdSessionID(alice, "b", "go")
	createdSessionID(alice, "c", "go")
	askForSession(alice, "d", "go").Denied("capacity_reached")
	createdSessionID(bob, "e", "go")
	alice.Call("sandbox_session", `{"action": "destroy", "name": "c"}`).Allowed()
	createdSessionID(alice, "d", "go")

	const extend = `{"action": "extend", "name": "a", "ttl": 7200}`
	alice.Call("sandbox_session", extend).Allowed()
	alice.Call("sandbox_session", extend).Denied("argument_denied", "14400")

	for range 3 { // seven calls have reached the server
		alice.Call("sandbox_session", `{"action": "list"}`).Allowed()
	}
	alice.Call("sandbox_session", `{"action": "list"}`).Denied("rate_limited", "10 calls per minute")
}
