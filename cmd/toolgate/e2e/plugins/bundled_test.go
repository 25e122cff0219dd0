package plugins_test

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func usingBundled(name, config string) harness.Setup {
	return harness.Setup{Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "` + name + `", "config": ` + config + `}]}`)}
}

func TestBundledPathGuard(t *testing.T) {
	g := harness.Serve(t, usingBundled("path-guard", `{"arguments": ["path"], "roots": ["/workspace"]}`))
	alice := g.As("alice").Session()
	alice.Call("run", `{"path":["/workspace/a/../b"]}`).Allowed("/workspace/a/../b")
	alice.Call("run", `{"path":"/workspace/../other"}`).Denied("plugin_denied", "Use a path under /workspace")
	g.Forwarded(1)

	g.Write(harness.Files{"typo.json": usingBundled("path-guard", `{"arguments": ["path"], "root": ["/workspace"]}`).Policy})
	g.Run("check", "typo.json").Exits(1, `unknown key "root"`)
}

func TestBundledImageAllowlist(t *testing.T) {
	g := harness.Serve(t, usingBundled("image-allowlist", `{"arguments": ["image"], "allow": ["python:3.13"], "default": "alpine"}`))
	alice := g.As("alice").Session()
	alice.Call("run", `{"image":"docker.io/library/python:3.13"}`).Allowed()
	alice.Call("run", `{"image":null}`).Denied("plugin_denied", `"alpine" is not on the allowlist`, "python:3.13")
	g.Forwarded(1)
}

func TestBundledSecretGuard(t *testing.T) {
	s := usingBundled("secret-guard", `{"except": ["env"]}`)
	s.Tables = "[plugins.secret-guard]\ntimeout = \"30s\"\n" // so that the machine's speed decides nothing
	g := harness.Serve(t, s)
	alice := g.As("alice").Session()
	token := strings.TrimSpace(g.Read("data/bob.token"))
	refused := alice.Call("run", `{"code":"login('`+token+`')"}`).Denied("plugin_denied", "a toolgate token")
	g.Forwarded(0)
	echoed := alice.Call("run", `{"env":{"T":"`+token+`"}}`).Allowed(`{"env":{"T":"[REDACTED]"}}`)
	assert.Contains(t, g.Upstream.Calls()[0].Raw, token)
	assert.Lacks(t, refused.Body+echoed.Body+g.Log()+g.Run("audit", "export").Exits(0).Stdout, token)

	// A mebibyte each way, within the default memory.
	code := strings.Repeat(`total = sum(row.price * row.count for row in rows)\n`, 1<<20/52)
	alice.Call("run", `{"code":"`+code+`","env":"`+token+`"}`).Allowed(`"env":"[REDACTED]"`)
}
