package commands_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestConnectPrintsConfigurationsThatParse(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	created := strings.TrimSpace(g.Run("grant", "create", "ci", "--upstream", "sandbox").Exits(0).Stdout)
	tokens := map[string]string{"alice": strings.TrimSpace(g.Read("data/alice.token")), "ci": created}
	url := g.URL + "/mcp"
	for grant, token := range tokens {
		for name, want := range map[string]string{
			"claude-code": "map[mcpServers:map[sandbox:map[headers:map[Authorization:Bearer ${TOOLGATE_TOKEN}] type:http url:" + url + "]]]",
			"cursor":      "map[mcpServers:map[sandbox:map[headers:map[Authorization:Bearer ${env:TOOLGATE_TOKEN}] url:" + url + "]]]",
			"vscode":      "id:toolgate-" + grant + " password:true type:promptString]] servers:map[sandbox:map[headers:map[Authorization:Bearer ${input:toolgate-" + grant + "}] type:http url:" + url,
			"codex":       "map[mcp_servers:map[sandbox:map[bearer_token_env_var:TOOLGATE_TOKEN url:" + url + "]]]",
			"gemini":      "map[mcpServers:map[sandbox:map[headers:map[Authorization:Bearer ${TOOLGATE_TOKEN}] httpUrl:" + url + "]]]",
			"stdio":       "args:[relay --url " + url + " --token-file ",
		} {
			out := g.Run("connect", grant, "--client", name).Exits(0, "data/ca.pem")
			parse := json.Unmarshal
			if name == "codex" {
				parse = toml.Unmarshal
			}
			var config map[string]any
			assert.Must(t, parse([]byte(out.Stdout), &config))
			assert.Contains(t, fmt.Sprint(config), want)
			assert.Contains(t, out.Stderr, "Where", "Token", "Trust")
			assert.Lacks(t, out.Stdout+out.Stderr, token)
		}
	}
}

func TestConnectCurlWorks(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	g := harness.Serve(t, harness.Setup{})
	created := strings.TrimSpace(g.Run("grant", "create", "ci", "--upstream", "sandbox").Exits(0).Stdout)
	g.Write(harness.Files{"it's $here": "\uFEFF" + created + "\r\n"})
	lists := func(args ...string) {
		command := g.Run(append([]string{"connect", "--client", "curl"}, args...)...).Exits(0).Stdout
		assert.Lacks(t, command, created)
		g.RunProgram("sh", "-c", command).Exits(0, `"name":"run"`)
	}
	lists("alice")
	lists("ci", "--token-file", "it's $here")
	g.Env = []string{"TOOLGATE_TOKEN=" + created}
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
		g := harness.Prepare(t, harness.Setup{Top: c.top, Tables: c.tables})
		g.ListenOn(c.listen)
		var recipe struct{ URL, Config string }
		g.Run("connect", "alice", "--client", "stdio", "--json", "--url", c.flag).Decode(&recipe)
		assert.Equal(t, "URL", recipe.URL, c.url)
		assert.Equal(t, "names the CA for "+c.url, strings.Contains(recipe.Config, "ca.pem"), c.localCA)
	}
}

func TestConnectAndCallExplainMistakes(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	g.Run("connect", "alice").Exits(2, "claude-code, cursor")
	g.Run("connect", "alice", "--client", "claude-desktop").Exits(2, "stdio is for Claude Desktop")
	g.Run("connect", "alise", "--client", "curl").Exits(1, `"alice"`)
	g.Run("connect", "alice", "--client", "curl").Exits(1, "port 0")
	g.Run("call").Exits(2, "needs a tool's name")
	g.Run("call", "run", "{a:", "1}").Exits(2, "single quotes")
}
