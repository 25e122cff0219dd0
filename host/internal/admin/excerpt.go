package admin

import (
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

const (
	linesBefore, linesAfter = 4, 8
	maxQuotedLine           = 2000
)

// excerpt is the part of a policy around the rule that decided a call.
type excerpt struct {
	State string       `json:"state"`
	File  string       `json:"file"`
	Line  int          `json:"line"`
	Lines []quotedLine `json:"lines"`
}

type quotedLine struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

// excerptOf quotes only a text with the recorded hash, since any other could show a
// rule that did not decide the call. It reads the policies in use, never a path from the log.
func excerptOf(set *gateway.Snapshot, d *audit.Decision) *excerpt {
	at, ok := diag.ParsePosition(d.RuleAt)
	if !ok {
		return nil
	}
	e := &excerpt{State: "changed", File: at.File, Line: at.Line}
	for _, source := range set.Sources() {
		if text, err := gateway.ReadPolicy(source); err == nil && policy.Hash(text) == d.PolicyHash {
			e.State, e.Lines = "unchanged", linesAround(string(text), e.Line)
			break
		}
	}
	return e
}

func linesAround(text string, middle int) (lines []quotedLine) {
	number := 0
	for line := range strings.Lines(text) {
		if number++; number >= middle-linesBefore && number <= middle+linesAfter {
			lines = append(lines, quotedLine{number, diag.Clip(strings.TrimRight(line, "\r\n"), maxQuotedLine)})
		}
	}
	return lines
}
