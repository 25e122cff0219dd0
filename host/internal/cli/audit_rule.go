package cli

import (
	"path/filepath"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

const maxQuotedRule = 300

// quotedRule is what the policy file says today of a recorded rule.
type quotedRule struct {
	Text  string `json:"rule_text,omitempty"`
	State string `json:"policy_state,omitempty"` // unchanged, changed or unreadable
}

// quoteRule quotes only a file that still has the recorded hash, since any other
// could show a rule that did not decide the call.
func (a *app) quoteRule(d *audit.Decision) quotedRule {
	at, ok := diag.ParsePosition(d.RuleAt)
	if !ok {
		return quotedRule{}
	}
	state := "unreadable"
	for _, source := range a.policyCandidates(at.File) {
		text, err := gateway.ReadPolicy(source)
		if err != nil {
			continue
		}
		if policy.Hash(text) == d.PolicyHash {
			return quotedRule{ruleLine(string(text), at.Line, at.Column), "unchanged"}
		}
		state = "changed"
	}
	return quotedRule{State: state}
}

// policyCandidates is where a recorded name may lead. A relative one starts at the
// gateway's working directory, which is at or above the configuration as a rule.
func (a *app) policyCandidates(name string) []string {
	candidates := []string{name}
	path, err := filepath.Abs(a.configPath)
	for err == nil && filepath.IsLocal(name) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		candidates = append(candidates, filepath.Join(path, name))
	}
	return candidates
}

// ruleLine starts a line that is too long to quote at the rule's column.
func ruleLine(text string, number, column int) string {
	lines := strings.Split(text, "\n")
	if number < 1 || number > len(lines) {
		return ""
	}
	line := []rune(lines[number-1])
	if len(line) > maxQuotedRule && column > 1 && column <= len(line) {
		line = append([]rune("…"), line[column-1:]...)
	}
	return diag.Clip(strings.TrimSpace(string(line)), maxQuotedRule)
}

func (q quotedRule) String() string {
	switch q.State {
	case "changed":
		return "not quoted: the policy has changed since this call"
	case "unreadable":
		return "not quoted: the policy file cannot be read from here"
	}
	return q.Text
}
