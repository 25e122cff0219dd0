package commands_test

import (
	"net"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestCheckAndServeNameEveryProblem(t *testing.T) {
	t.Parallel()
	usesMine := harness.DenyExcept(`"run": {"plugins": [{"use": "mine"}]}`)
	const mine = "[plugins.mine]\nwasm = \"mine.wasm\"\n"
	for name, c := range map[string]struct {
		setup harness.Setup
		want  []string
	}{
		"policy": {
			harness.Setup{Policy: "{\"version\": \"1\", \"default\": \"deny\", \"tools\": {\n\"run\": {\"rate_limt\": 1},\n\"other\": {\"action\": \"alow\"}}}"},
			[]string{"policy.json:2:9: ", "rate_limit", "policy.json:3:21: ", "alow"},
		},
		"configuration": {
			harness.Setup{Top: `data_dri = "x"`, Upstream: `timeout = "soon"`},
			[]string{"gateway.toml:2:1: ", "data_dir", "soon"},
		},
		"missing policy": {harness.Setup{Policy: "{", Tables: `policy = "absent.json"`}, []string{"policy.json:1:", "absent.json"}},
		"unknown plugin": {harness.Setup{Policy: usesMine}, []string{"policy.json:1:", "mine"}},
		"missing Wasm":   {harness.Setup{Policy: usesMine, Tables: mine}, []string{"mine.wasm", "no such file"}},
		"invalid Wasm":   {harness.Setup{Policy: usesMine, Tables: mine, Files: harness.Files{"mine.wasm": "text"}}, []string{"mine", "not a core WebAssembly module"}},
		"wrong pin": {
			harness.Setup{Policy: usesMine, Tables: mine + `sha256 = "` + strings.Repeat("0", 64) + `"`, Files: harness.Files{"mine.wasm": "\x00asm\x01\x00\x00\x00"}},
			[]string{"mine", "sha256"},
		},
		"missing certificate": {harness.Setup{Tables: "[tls]\nmode = \"files\"\ncert_file = \"c.pem\"\nkey_file = \"k.pem\""}, []string{"c.pem"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Prepare(t, c.setup)
			g.Run("check").Exits(1, c.want...)
			g.Run("serve").Exits(1, c.want...)
		})
	}
}

func TestBusyPortIsNamed(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	assert.Must(t, err)
	defer busy.Close()
	g := harness.Prepare(t, harness.Setup{})
	g.ListenOn(busy.Addr().String())
	g.Run("serve").Exits(1, busy.Addr().String(), "in use")
}

func TestSecondGatewayLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	g.ListenOn("127.0.0.1:0")
	g.Run("serve").Exits(1, "data")
	g.Run("call", "run").Exits(0)
}

func TestCheckLiveNamesWhatTheUpstreamLacks(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Server: `builtin = "practice"`, Tables: `policy = "bobs.json"`, Files: harness.Files{
		"policy.json": harness.DenyExcept(`"sandbox_executes": {}`),
		"bobs.json":   harness.DenyExcept(`"sandbox_execute": {"deny_if": [{"conditions": [{"path": "args.languages", "op": "eq", "value": "bash"}]}]}`),
	}})
	assert.Equal(t, "warnings without --live", g.Run("check").Exits(0).Stderr, "")
	g.Run("check", "--live").Exits(0, "policy.json:1:", `the nearest is "sandbox_execute"`, "bobs.json:1:", `the nearest is "language"`)
	assert.Lacks(t, g.Run("check", "--live", "bobs.json").Exits(0, "args.languages").Stderr, "sandbox_executes")
	g.Run("check", "--live", "--upstream", "other").Exits(1, "sandbox")
	g.Run("check", "--upstream", "sandbox").Exits(2, "--live")
	harness.Prepare(t, harness.Setup{Server: `command = ["false"]`}).Run("check", "--live").Exits(1, "gateway.toml:", "cannot list the tools")
}

func TestCheckOfAPolicyMindsTheConfigurationOfItsPlugins(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Tables: "[plugins.package-allowlist]\nsha256 = 'abc'", Files: harness.Files{"plugin.json": harness.DenyExcept(`"install": {"plugins": [
		{"use": "package-allowlist", "config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}}}]}`)}})
	g.Run("check", "-c", "gateway.toml", "policy.json").Exits(0)
	g.Run("check", "-c", "gateway.toml", "plugin.json").Exits(1, "not a SHA-256 digest")
}
