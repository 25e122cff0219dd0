package main

import (
	"net"
	"strings"
	"testing"
)

func TestCheckAndServeNameEveryProblem(t *testing.T) {
	t.Parallel()
	usesMine := denyExcept(`"run": {"plugins": [{"use": "mine"}]}`)
	const mine = "[plugins.mine]\nwasm = \"mine.wasm\"\n"
	for name, c := range map[string]struct {
		setup setup
		want  []string
	}{
		"policy": {
			setup{policy: "{\"version\": \"1\", \"default\": \"deny\", \"tools\": {\n\"run\": {\"rate_limt\": 1},\n\"other\": {\"action\": \"alow\"}}}"},
			[]string{"policy.json:2:9: ", "rate_limit", "policy.json:3:21: ", "alow"},
		},
		"configuration": {
			setup{top: `data_dri = "x"`, upstream: `timeout = "soon"`},
			[]string{"gateway.toml:2:1: ", "data_dir", "soon"},
		},
		"missing policy": {setup{policy: "{", tables: `policy = "absent.json"`}, []string{"policy.json:1:", "absent.json"}},
		"unknown plugin": {setup{policy: usesMine}, []string{"policy.json:1:", "mine"}},
		"missing Wasm":   {setup{policy: usesMine, tables: mine}, []string{"mine.wasm", "no such file"}},
		"invalid Wasm":   {setup{policy: usesMine, tables: mine, files: files{"mine.wasm": "text"}}, []string{"mine", "not a core WebAssembly module"}},
		"wrong pin": {
			setup{policy: usesMine, tables: mine + `sha256 = "` + strings.Repeat("0", 64) + `"`, files: files{"mine.wasm": "\x00asm\x01\x00\x00\x00"}},
			[]string{"mine", "sha256"},
		},
		"missing certificate": {setup{tables: "[tls]\nmode = \"files\"\ncert_file = \"c.pem\"\nkey_file = \"k.pem\""}, []string{"c.pem"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := prepare(t, c.setup)
			g.run("check").exits(1, c.want...)
			g.run("serve").exits(1, c.want...)
		})
	}
}

func TestCheckAcceptsGoodFiles(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{files: files{"saved.json": "\uFEFF// mine\r\n" + allowAll + "\r\n", "broken.json": "{"}})
	g.run("check").exits(0)
	g.run("check", "saved.json").exits(0)
	g.run("check", "saved.json", "broken.json").exits(1, "broken.json:1:")
	g.run("check", "--no-such-flag").exits(2)
}

func TestBusyPortIsNamed(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer busy.Close()
	g := prepare(t, setup{})
	g.listenOn(busy.Addr().String())
	g.run("serve").exits(1, busy.Addr().String(), "in use")
}

func TestSecondGatewayLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	g.listenOn("127.0.0.1:0")
	g.run("serve").exits(1, "data")
	g.run("call", "run").exits(0)
}

func TestCheckWarnsWithoutFailing(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{
		policy: denyExcept(`"run": {"action": "deny", "rate_limit": "1/hour"}`),
		tables: "[upstreams.bare]\nbuiltin = \"practice\"\n[grants.carol]\nupstream = \"bare\"",
	})
	g.run("check").exits(0, "policy.json:1:", `warning: "rate_limit" has no effect`, `grant "carol" has no policy`)
	g.run("check", "policy.json").exits(0, "has no effect")
}

func TestCheckLiveNamesWhatTheUpstreamLacks(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{server: `builtin = "practice"`, tables: `policy = "bobs.json"`, files: files{
		"policy.json": denyExcept(`"sandbox_executes": {}`),
		"bobs.json":   denyExcept(`"sandbox_execute": {"deny_if": [{"conditions": [{"path": "args.languages", "op": "eq", "value": "bash"}]}]}`),
	}})
	equal(t, "warnings without --live", g.run("check").exits(0).stderr, "")
	g.run("check", "--live").exits(0, "policy.json:1:", `the nearest is "sandbox_execute"`, "bobs.json:1:", `the nearest is "language"`)
	lacks(t, g.run("check", "--live", "bobs.json").exits(0, "args.languages").stderr, "sandbox_executes")
	g.run("check", "--live", "--upstream", "other").exits(1, "sandbox")
	g.run("check", "--upstream", "sandbox").exits(2, "--live")
	prepare(t, setup{server: `command = ["false"]`}).run("check", "--live").exits(1, "gateway.toml:", "cannot list the tools")
}

func TestCheckOfAPolicyMindsTheConfigurationOfItsPlugins(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{tables: "[plugins.package-allowlist]\nsha256 = 'abc'", files: files{"plugin.json": denyExcept(`"install": {"plugins": [
		{"use": "package-allowlist", "config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}}}]}`)}})
	g.run("check", "-c", "gateway.toml", "policy.json").exits(0)
	g.run("check", "-c", "gateway.toml", "plugin.json").exits(1, "not a SHA-256 digest")
}
