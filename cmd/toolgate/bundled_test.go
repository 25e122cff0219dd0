package main

import (
	"strings"
	"testing"
)

func usingBundled(name, config string) setup {
	return setup{policy: denyExcept(`"run": {"plugins": [{"use": "` + name + `", "config": ` + config + `}]}`)}
}

func TestBundledPathGuard(t *testing.T) {
	g := serve(t, usingBundled("path-guard", `{"arguments": ["path"], "roots": ["/workspace"]}`))
	alice := g.as("alice").session()
	alice.call("run", `{"path":["/workspace/a/../b"]}`).allowed("/workspace/a/../b")
	alice.call("run", `{"path":"/workspace/../other"}`).denied("plugin_denied", "Use a path under /workspace")
	g.forwarded(1)

	g.write(files{"typo.json": usingBundled("path-guard", `{"arguments": ["path"], "root": ["/workspace"]}`).policy})
	g.run("check", "typo.json").exits(1, `unknown key "root"`)
}

func TestBundledImageAllowlist(t *testing.T) {
	g := serve(t, usingBundled("image-allowlist", `{"arguments": ["image"], "allow": ["python:3.13"], "default": "alpine"}`))
	alice := g.as("alice").session()
	alice.call("run", `{"image":"docker.io/library/python:3.13"}`).allowed()
	alice.call("run", `{"image":null}`).denied("plugin_denied", `"alpine" is not on the allowlist`, "python:3.13")
	g.forwarded(1)
}

func TestBundledSecretGuard(t *testing.T) {
	s := usingBundled("secret-guard", `{"except": ["env"]}`)
	s.tables = "[plugins.secret-guard]\ntimeout = \"30s\"\n" // so that the machine's speed decides nothing
	g := serve(t, s)
	alice := g.as("alice").session()
	token := strings.TrimSpace(g.read("data/bob.token"))
	refused := alice.call("run", `{"code":"login('`+token+`')"}`).denied("plugin_denied", "a toolgate token")
	g.forwarded(0)
	echoed := alice.call("run", `{"env":{"T":"`+token+`"}}`).allowed(`{"env":{"T":"[REDACTED]"}}`)
	contains(t, g.upstream.calls()[0].Raw, token)
	lacks(t, refused.body+echoed.body+g.log()+g.run("audit", "export").exits(0).stdout, token)

	// A mebibyte each way, within the default memory.
	code := strings.Repeat(`total = sum(row.price * row.count for row in rows)\n`, 1<<20/52)
	alice.call("run", `{"code":"`+code+`","env":"`+token+`"}`).allowed(`"env":"[REDACTED]"`)
}
