package connect

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

type client struct {
	name   string
	recipe func(Target) Recipe
}

func clients() []client {
	return []client{
		{"claude-code", claudeCode}, {"cursor", cursor}, {"vscode", vscode},
		{"codex", codex}, {"gemini", gemini}, {"curl", curl}, {"stdio", stdio},
	}
}

type object = map[string]any

func jsonConfig(config object) string {
	text := jsontext.Value(rawjson.Encode(config))
	_ = text.Indent(jsontext.WithIndent("  ")) // Encode gives valid JSON
	return string(text) + "\n"
}

func (t Target) mcpServers(server object) string {
	return jsonConfig(object{"mcpServers": object{t.Server: server}})
}

func bearer(reference string) object { return object{"Authorization": "Bearer ${" + reference + "}"} }

func claudeCode(t Target) Recipe {
	return Recipe{
		Format: "json",
		Config: t.mcpServers(object{"type": "http", "url": t.URL, "headers": bearer(tokenVariable)}),
		Where:  "Merge this into .mcp.json at the root of your project.",
		Token:  t.exportToken("Claude Code"),
		Trust:  "Before you start Claude Code, run:\n" + t.exportCA("NODE_EXTRA_CA_CERTS") + t.orRelay(),
	}
}

func cursor(t Target) Recipe {
	return Recipe{
		Format: "json",
		Config: t.mcpServers(object{"url": t.URL, "headers": bearer("env:" + tokenVariable)}),
		Where:  "Merge this into .cursor/mcp.json in your project, or ~/.cursor/mcp.json for all projects.",
		Token:  t.exportToken("Cursor"),
		Trust:  "Unconfirmed: Cursor may trust the CA if it starts after:\n" + t.exportCA("NODE_EXTRA_CA_CERTS") + t.orRelay(),
	}
}

func vscode(t Target) Recipe {
	input := "toolgate-" + t.Grant
	return Recipe{
		Format: "json",
		Config: jsonConfig(object{
			"inputs":  []object{{"type": "promptString", "id": input, "description": "The token of toolgate grant " + t.Grant, "password": true}},
			"servers": object{t.Server: object{"type": "http", "url": t.URL, "headers": bearer("input:" + input)}},
		}),
		Where: "Merge this into .vscode/mcp.json in your workspace.",
		Token: "When VS Code asks, give it " + t.theToken() + ".",
		Trust: "Unconfirmed: VS Code should trust the CA once " + t.CAFile + " is in the system's trust store, where every other program trusts it too." + t.orRelay(),
	}
}

// codex quotes as JSON does, which TOML reads the same way.
func codex(t Target) Recipe {
	return Recipe{
		Format: "toml",
		Config: fmt.Sprintf("[mcp_servers.%s]\nurl = %s\nbearer_token_env_var = %q\n", rawjson.Quote(t.Server), rawjson.Quote(t.URL), tokenVariable),
		Where:  "Add this to ~/.codex/config.toml.",
		Token:  t.exportToken("Codex"),
		Trust:  "Unconfirmed for MCP connections: Codex may trust the CA if it starts after:\n" + t.exportCA("CODEX_CA_CERTIFICATE") + t.orRelay(),
	}
}

func gemini(t Target) Recipe {
	return Recipe{
		Format: "json",
		Config: t.mcpServers(object{"httpUrl": t.URL, "headers": bearer(tokenVariable)}),
		Where:  "Merge this into .gemini/settings.json in your project, or ~/.gemini/settings.json for all projects.",
		Token: t.exportToken("Gemini CLI") +
			"\nUnconfirmed: some versions may withhold variables named like secrets from headers. After a 401, use --client stdio.",
		Trust: "Before you start Gemini CLI, run:\n" + t.exportCA("NODE_EXTRA_CA_CERTS") + t.orRelay(),
	}
}

// curl reads the header from a pipe, since other users can see a process's arguments.
func curl(t Target) Recipe {
	token, help, trust := "$"+tokenVariable, "Set "+tokenVariable+" to "+t.theToken()+".", ""
	if t.TokenSaved {
		token, help = "$(tr -cd '!-~' < "+ShellWord(t.TokenFile)+")", "The command reads "+t.theToken()+"."
	}
	if t.CAFile != "" {
		trust = " --cacert " + ShellWord(t.CAFile)
	}
	return Recipe{
		Format: "sh",
		Config: fmt.Sprintf(`printf 'Authorization: Bearer %%s\n' "%s" |
  curl --silent --show-error --globoff%s --header @- \
    --header 'Content-Type: application/json' --header 'Accept: application/json, text/event-stream' \
    --data '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' %s
`, token, trust, ShellWord(t.URL)),
		Where: "Run this in a shell. It lists the grant's tools.",
		Token: help,
		Trust: "The command names the CA with --cacert.",
	}
}

// stdio uses a file, since a desktop program does not get a shell's variables.
func stdio(t Target) Recipe {
	args := []string{"relay", "--url", t.URL, "--token-file", t.TokenFile}
	if t.CAFile != "" {
		args = append(args, "--ca-file", t.CAFile)
	}
	help := "The relay reads " + t.theToken() + "."
	if !t.TokenSaved {
		help = "Save " + t.theToken() + " in " + t.TokenFile + ", readable only by you, or name another place with --token-file."
	}
	return Recipe{
		Format: "json",
		Config: t.mcpServers(object{"command": t.Program, "args": args}),
		Where: "Give this command and its arguments to any client that spawns servers.\n" +
			"For Claude Desktop, merge it into claude_desktop_config.json (Settings, Developer, Edit Config) and restart.",
		Token: help,
		Trust: "The relay is given the CA with --ca-file.",
	}
}
