package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

func TestConnectPrintsConfigurationsThatParse(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	created := strings.TrimSpace(g.run("grant", "create", "ci", "--upstream", "sandbox").exits(0).stdout)
	tokens := map[string]string{"alice": strings.TrimSpace(g.read("data/alice.token")), "ci": created}
	url := g.url + "/mcp"
	for grant, token := range tokens {
		for name, want := range map[string]string{
			"claude-code": "map[mcpServers:map[sandbox:map[headers:map[Authorization:Bearer ${TOOLGATE_TOKEN}] type:http url:" + url + "]]]",
			"cursor":      "map[mcpServers:map[sandbox:map[headers:map[Authorization:Bearer ${env:TOOLGATE_TOKEN}] url:" + url + "]]]",
			"vscode":      "id:toolgate-" + grant + " password:true type:promptString]] servers:map[sandbox:map[headers:map[Authorization:Bearer ${input:toolgate-" + grant + "}] type:http url:" + url,
			"codex":       "map[mcp_servers:map[sandbox:map[bearer_token_env_var:TOOLGATE_TOKEN url:" + url + "]]]",
			"gemini":      "map[mcpServers:map[sandbox:map[headers:map[Authorization:Bearer ${TOOLGATE_TOKEN}] httpUrl:" + url + "]]]",
			"stdio":       "args:[relay --url " + url + " --token-file ",
		} {
			out := g.run("connect", grant, "--client", name).exits(0, "data/ca.pem")
			parse := json.Unmarshal
			if name == "codex" {
				parse = toml.Unmarshal
			}
			var config map[string]any
			must(t, parse([]byte(out.stdout), &config))
			contains(t, fmt.Sprint(config), want)
			contains(t, out.stderr, "Where", "Token", "Trust")
			lacks(t, out.stdout+out.stderr, token)
		}
	}
}

func TestConnectCurlWorks(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	g := serve(t, setup{})
	created := strings.TrimSpace(g.run("grant", "create", "ci", "--upstream", "sandbox").exits(0).stdout)
	g.write(files{"it's $here": "\uFEFF" + created + "\r\n"})
	lists := func(args ...string) {
		command := g.run(append([]string{"connect", "--client", "curl"}, args...)...).exits(0).stdout
		lacks(t, command, created)
		g.runProgram("sh", "-c", command).exits(0, `"name":"run"`)
	}
	lists("alice")
	lists("ci", "--token-file", "it's $here")
	g.env = []string{"TOOLGATE_TOKEN=" + created}
	lists("ci")
}

func TestConnectFindsTheURLWithoutAGateway(t *testing.T) {
	t.Parallel()
	const public, off = `names = ["localhost", "gate.example.com"]`, "[tls]\nmode = \"off\""
	for _, c := range []struct {
		listen, top, tables, flag, url string
		localCA                        bool
	}{
		{"127.0.0.1:8443", "", "", "", "https://127.0.0.1:8443/mcp", true},
		{"[::1]:8443", "", "", "", "https://[::1]:8443/mcp", true},
		{"0.0.0.0:443", public, "", "", "https://gate.example.com/mcp", true},
		{"127.0.0.1:8080", "", off, "", "http://127.0.0.1:8080/mcp", false},
		{"127.0.0.1:8080", public, off, "", "https://gate.example.com/mcp", false},
		{"127.0.0.1:0", public, "", "https://other.example.com", "https://other.example.com/mcp", false},
	} {
		g := prepare(t, setup{top: c.top, tables: c.tables})
		g.listenOn(c.listen)
		var recipe struct{ URL, Config string }
		g.run("connect", "alice", "--client", "stdio", "--json", "--url", c.flag).decode(&recipe)
		equal(t, "URL", recipe.URL, c.url)
		equal(t, "names the CA for "+c.url, strings.Contains(recipe.Config, "ca.pem"), c.localCA)
	}
}

func TestConnectAndCallExplainMistakes(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{})
	g.run("connect", "alice").exits(2, "claude-code, cursor")
	g.run("connect", "alice", "--client", "claude-desktop").exits(2, "stdio is for Claude Desktop")
	g.run("connect", "alise", "--client", "curl").exits(1, `"alice"`)
	g.run("connect", "alice", "--client", "curl").exits(1, "port 0")
	g.run("call").exits(2, "needs a tool's name")
	g.run("call", "run", "{a:", "1}").exits(2, "single quotes")
}
