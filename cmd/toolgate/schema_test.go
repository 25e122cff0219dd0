package main

import "testing"

func TestArgumentsAreCheckedAgainstTheToolsSchema(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{policy: denyExcept(`"run": {"validate_arguments": true}, "loop": {"validate_arguments": true}, "other": {}`)})
	const schema = `{"type":"object","required":["ttl"],"properties":{"ttl":{"type":"number"},"packages":{"type":"array","default":null}}}`
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"run","inputSchema":`+schema+`},{"name":"other","inputSchema":`+schema+`},{"name":"loop","inputSchema":{"$ref":"#"}}]}`)
	g.start()
	alice := g.as("alice").session()

	refusal := alice.call("run", `{"ttl":"hunter2"}`).denied("argument_denied", "args.ttl must be a number, but it is a string")
	lacks(t, refusal.body+g.run("audit", "export").exits(0).stdout, "hunter2")
	alice.call("run", `{}`).denied("argument_denied", "args.ttl is required")
	alice.call("run", `{"ttl":1,"Packages":7}`).denied("argument_denied", "args.Packages")
	alice.call("run", `{"ttl":1e99999}`).denied("argument_denied", "args.ttl")
	equal(t, "a call with an unusable schema is refused", alice.call("loop", `{}`).isError, true)
	g.forwarded(0)

	alice.call("run", `{"ttl":1,"packages":null}`).allowed()
	alice.call("other", `{"ttl":"unchecked"}`).allowed()
	g.forwarded(2)
}

func TestASchemaDenialNamesNothingInsideARedactedArgument(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "allow", "redact": ["args.secrets", "args.steps[*].env"], "all_tools": {"validate_arguments": true}}`})
	const texts = `{"properties":{"prod_key":true},"additionalProperties":{"type":"string"}}`
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"run","inputSchema":{"properties":{"secrets":`+texts+`,"plain":`+texts+
		`,"steps":{"items":{"properties":{"env":`+texts+`}}}}}}]}`)
	alice := g.as("alice")
	for arguments, want := range map[string]string{
		`{"secrets":{"PROD_DB":1}}`:            "args.secrets.[redacted] must be a string",
		`{"secrets":{"PROD_DB":1e999}}`:        "args.secrets.[redacted] has more than",
		`{"secrets":{"PROD_KEY":"x"}}`:         "args.secrets.[redacted] differs only by case",
		`{"steps":[{},{"env":{"PROD_DB":1}}]}`: "args.steps.1.env.[redacted] must be a string",
		`{"plain":{"level":1}}`:                "args.plain.level must be a string",
	} {
		lacks(t, alice.call("run", arguments).denied("argument_denied", want).body, "PROD_")
	}
}
