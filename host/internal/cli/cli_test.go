package cli

import (
	"strings"
	"testing"
)

func TestHelpAndCompletionRefuseWrongArguments(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{"help", 0, "Available Commands"},
		{"help grant create", 0, "--upstream"},
		{"help serv", 2, `unknown command "serv"`},
		{"completion bash", 0, "__start_toolgate"},
		{"completion bsh", 2, `did you mean "bash"`},
		{"completion", 2, "bash, fish, powershell, zsh"},
	} {
		var stdout, stderr strings.Builder
		status := Run(strings.Fields(c.line), nil, &stdout, &stderr)
		said, other := stdout.String(), stderr.String()
		if c.status != 0 {
			said, other = other, said
		}
		if status != c.status || !strings.Contains(said, c.says) || other != "" {
			t.Errorf("%s: exit status %d, stdout %q, stderr %q", c.line, status, &stdout, &stderr)
		}
	}
}
