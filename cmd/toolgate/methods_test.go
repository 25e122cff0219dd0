package main

import "testing"

func TestMethodsFollowThePolicy(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{policy: `{"version":"1","default":"deny","methods":["prompts/*","roots/list","example/named"],"tools":{"do":{}}}`})
		c := newEraClient(g, "alice", p.client)
		contains(t, c.hello, `"prompts"`, `"logging"`, "example/kept")
		lacks(t, c.hello, `"resources"`, `"completions"`)
		for method, open := range map[string]bool{
			"prompts/list": true, "example/named": true,
			"resources/list": false, "resources/subscribe": false, "completion/complete": false, "example/unnamed": false,
		} {
			if a := c.begin(method, "").rest(); open {
				a.allowed()
			} else {
				a.failed("-32601")
			}
			equal(t, method+" reached the server", eraHeard(g, method) != "", open)
		}
		c.converse("open", "roots/list", "roots/list").rest().allowed(`{"from":"open"}`)
		declared := eraHeard(g, "initialize") + eraHeard(g, "tools/call")
		contains(t, declared, `"roots"`)
		lacks(t, declared, `"elicitation"`, `"sampling"`)
		for _, method := range []string{"elicitation/create", "sampling/createMessage"} {
			body := c.do("closed", method).rest().body
			contains(t, body, "policy")
			lacks(t, body, `"method":`)
		}
	})
}

func TestMethodsNeverIncludeTasks(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{})
		c := newEraClient(g, "alice", p.client)
		contains(t, c.hello, `"resources"`, `"completions"`)
		c.begin("resources/list", "").rest().allowed()
		for _, method := range []string{"tasks/get", "tasks/list", "example/unnamed"} {
			c.begin(method, "").rest().failed("-32601")
		}
		for _, spelling := range []string{"task", "Task"} {
			c.begin("tools/call", eraSteps("now", "")+`"`+spelling+`":{"ttl":1},`).rest()
		}
		lacks(t, c.hello+eraHeard(g, "initialize")+eraHeard(g, "tools/call"), "task", "Task")
		lacks(t, c.begin("tools/call", `"name":"do","arguments":{"result":{"resultType":"task"}},`).rest().body, `"resultType":"task"`)
	})
}
