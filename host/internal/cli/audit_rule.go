package cli

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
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
	at := regexp.MustCompile(`^(.+):(\d+):(\d+)$`).FindStringSubmatch(d.RuleAt)
	if at == nil {
		return quotedRule{}
	}
	line, _ := strconv.Atoi(at[2])
	column, _ := strconv.Atoi(at[3])
	state := "unreadable"
	for _, source := range a.policyCandidates(at[1]) {
		text, err := rules.ReadPolicy(source)
		if err != nil {
			continue
		}
		if fmt.Sprintf("%x", sha256.Sum256(text)) == d.PolicyHash {
			return quotedRule{ruleLine(string(text), line, column), "unchanged"}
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
