package policy_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestArgumentsAreCheckedAgainstTheToolsSchema(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"validate_arguments": true}, "loop": {"validate_arguments": true}, "other": {}`)})
	const schema = `{"type":"object","required":["ttl"],"properties":{"ttl":{"type":"number"},"packages":{"type":"array","default":null}}}`
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"run","inputSchema":`+schema+`},{"name":"other","inputSchema":`+schema+`},{"name":"loop","inputSchema":{"$ref":"#"}}]}`)
	g.Start()
	alice := g.As("alice").Session()

	refusal := alice.Call("run", `{"ttl":"hunter2"}`).Denied("argument_denied", "args.ttl must be a number, but it is a string")
	assert.Lacks(t, refusal.Body+g.Run("audit", "export").Exits(0).Stdout, "hunter2")
	alice.Call("run", `{}`).Denied("argument_denied", "args.ttl is required")
	alice.Call("run", `{"ttl":1,"Packages":7}`).Denied("argument_denied", "args.Packages")
	alice.Call("run", `{"ttl":1e99999}`).Denied("argument_denied", "args.ttl")
	assert.Equal(t, "a call with an unusable schema is refused", alice.Call("loop", `{}`).IsError, true)
	g.Forwarded(0)

	alice.Call("run", `{"ttl":1,"packages":null}`).Allowed()
	alice.Call("other", `{"ttl":"unchecked"}`).Allowed()
	g.Forwarded(2)
}

func TestASchemaDenialNamesNothingInsideARedactedArgument(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "allow", "redact": ["args.secrets", "args.steps[*].env"], "all_tools": {"validate_arguments": true}}`})
	const texts = `{"properties":{"prod_key":true},"additionalProperties":{"type":"string"}}`
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"run","inputSchema":{"properties":{"secrets":`+texts+`,"plain":`+texts+
		`,"steps":{"items":{"properties":{"env":`+texts+`}}}}}}]}`)
	alice := g.As("alice")
	for arguments, want := range map[string]string{
		`{"secrets":{"PROD_DB":1}}`:            "args.secrets.[redacted] must be a string",
		`{"secrets":{"PROD_DB":1e999}}`:        "args.secrets.[redacted] has more than",
		`{"secrets":{"PROD_KEY":"x"}}`:         "args.secrets.[redacted] differs only by case",
		`{"steps":[{},{"env":{"PROD_DB":1}}]}`: "args.steps.1.env.[redacted] must be a string",
		`{"plain":{"level":1}}`:                "args.plain.level must be a string",
	} {
		assert.Lacks(t, alice.Call("run", arguments).Denied("argument_denied", want).Body, "PROD_")
	}
}
