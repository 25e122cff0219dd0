package protocol_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMethodsFollowThePolicy(t *testing.T) {
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{Policy: `{"version":"1","default":"deny","methods":["prompts/*","roots/list","example/named"],"tools":{"do":{}}}`})
		c := harness.NewEraClient(g, "alice", p.Client)
		assert.Contains(t, c.Hello, `"prompts"`, `"logging"`, "example/kept")
		assert.Lacks(t, c.Hello, `"resources"`, `"completions"`)
		for method, open := range map[string]bool{
			"prompts/list": true, "example/named": true,
			"resources/list": false, "resources/subscribe": false, "completion/complete": false, "example/unnamed": false,
		} {
			if a := c.Begin(method, "").Rest(); open {
				a.Allowed()
			} else {
				a.Failed("-32601")
			}
			assert.Equal(t, method+" reached the server", harness.EraHeard(g, method) != "", open)
		}
		c.Converse("open", "roots/list", "roots/list").Rest().Allowed(`{"from":"open"}`)
		declared := harness.EraHeard(g, "initialize") + harness.EraHeard(g, "tools/call")
		assert.Contains(t, declared, `"roots"`)
		assert.Lacks(t, declared, `"elicitation"`, `"sampling"`)
		for _, method := range []string{"elicitation/create", "sampling/createMessage"} {
			body := c.Do("closed", method).Rest().Body
			assert.Contains(t, body, "policy")
			assert.Lacks(t, body, `"method":`)
		}
	})
}

func TestMethodsNeverIncludeTasks(t *testing.T) {
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{})
		c := harness.NewEraClient(g, "alice", p.Client)
		assert.Contains(t, c.Hello, `"resources"`, `"completions"`)
		c.Begin("resources/list", "").Rest().Allowed()
		for _, method := range []string{"tasks/get", "tasks/list", "example/unnamed"} {
			c.Begin(method, "").Rest().Failed("-32601")
		}
		for _, spelling := range []string{"task", "Task"} {
			c.Begin("tools/call", harness.EraSteps("now", "")+`"`+spelling+`":{"ttl":1},`).Rest()
		}
		assert.Lacks(t, c.Hello+harness.EraHeard(g, "initialize")+harness.EraHeard(g, "tools/call"), "task", "Task")
		assert.Lacks(t, c.Begin("tools/call", `"name":"do","arguments":{"result":{"resultType":"task"}},`).Rest().Body, `"resultType":"task"`)
	})
}
