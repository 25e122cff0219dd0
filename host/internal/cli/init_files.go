package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/risk"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/policies"
)

// choosePolicy prefers the preset, which also keeps agents' sandboxes apart, and notes its choice.
func (r *initResult) choosePolicy(u *config.Upstream, report risk.Report, noPreset bool) ([]byte, *policy.Policy, error) {
	if text, known := policies.Text(report.Preset); known && !noPreset {
		preset, problems := policy.Parse(report.Preset, text)
		if preset == nil {
			return nil, nil, problems
		}
		if !preset.NeedsOwnProcess || u.URL == "" {
			r.Preset = report.Preset
			r.Notes = append(r.Notes, fmt.Sprintf("The tools are those of the preset %s, so the policy is a copy of it. --no-preset declines that.", r.Preset))
			return text, preset, nil
		}
		r.Notes = append(r.Notes, fmt.Sprintf("The preset %s fits these tools, but needs a process per grant. To use it, give the server's command in place of --url.", report.Preset))
	}
	r.Notes = append(r.Notes, "The policy has the rule that each tool's rating recommends, and denies every other tool.")
	text := report.Policy()
	rated, problems := policy.Parse(starterPolicyFile, text)
	return text, rated, problems.Err()
}

const starterConfigText = `# Paths start at this file's folder. A running gateway picks up changes by itself.

# Where agents connect, over HTTPS from a local CA whose certificate is data/ca.pem.
listen = "127.0.0.1:8443"

# The server behind the gateway. In env and headers, ${VAR} comes from the gateway's environment.
[upstreams.server]
%s
# One agent's identity. Its token is made in data/%[2]s.token when the gateway first starts.
[grants.%[2]s]
upstream = "server"

# To let "toolgate audit replay" judge rules on arguments, record their values:
# [audit]
# arguments = true
`

func starterConfig(path string, u *config.Upstream) ([]byte, error) {
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	server := struct {
		Command []string `toml:"command,omitempty"`
		Dir     string   `toml:"dir,omitempty"`
		Confine *bool    `toml:"confine,omitempty"`
		URL     string   `toml:"url,omitempty"`
		Policy  string   `toml:"policy"`
	}{Command: u.Command, URL: u.URL, Policy: starterPolicyFile}
	if u.URL == "" && u.Dir != folder {
		server.Dir = u.Dir // where the command was typed, and its relative paths start
	}
	if u.Unconfined {
		server.Confine = new(false)
	}
	keys, err := toml.Marshal(server)
	if err != nil {
		return nil, err
	}
	table, pairs := "env", u.Env
	if u.URL != "" {
		table, pairs = "headers", u.Headers
	}
	if len(pairs) > 0 {
		lines, err := toml.Marshal(pairs)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(lines)) {
			keys = fmt.Appendf(keys, "%s.%s", table, line)
		}
	}
	text := fmt.Appendf(nil, starterConfigText, keys, starterGrant)
	_, err = config.Parse(path, text)
	return text, err
}

const starterTestsText = `// Run with "toolgate test". Add a case for each rule that you rely on.
{
  "version": "1",
  "policy": %q,
  "cases": [
    %s
  ]
}
`

// starterTests has a case for an unknown tool, and one for each outcome that some tool has without arguments.
func starterTests(p *policy.Policy, report risk.Report) []byte {
	const line = `{ "name": %s, "tool": %s, "arguments": {}, "expect": %q }`
	cases := []string{fmt.Sprintf(line, `"a tool that the server adds later is denied"`, `"a_tool_added_later"`, "tool_denied")}
	shown := map[string]bool{"": true}
	for _, rating := range report.Tools {
		if code, words := plainOutcome(p, rating.Tool); !shown[code] {
			shown[code] = true
			cases = append(cases, fmt.Sprintf(line, rawjson.Quote(rating.Tool+" "+words), rawjson.Quote(rating.Tool), code))
		}
	}
	return fmt.Appendf(nil, starterTestsText, starterPolicyFile, strings.Join(cases, ",\n    "))
}

// plainOutcome is what a first call without arguments meets, or "" if handles, plugins or approval have a say.
func plainOutcome(p *policy.Policy, tool string) (code, words string) {
	call := &policy.Input{Tool: tool, Arguments: rawjson.Encode(struct{}{}), Grant: starterGrant}
	if denial := p.Judge(call); denial != nil {
		return string(denial.Code), "is denied"
	}
	steps, denial := p.Steps(call)
	if approval, _ := p.Approval(call); approval != "" || denial != nil || len(p.Plugins(tool)) > 0 {
		return "", ""
	}
	for _, step := range steps {
		if step.Role != policy.List {
			return "", ""
		}
	}
	return "allow", "is allowed"
}
