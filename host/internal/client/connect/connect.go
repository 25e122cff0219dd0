// Package connect writes the configuration with which an MCP client reaches the
// gateway. It is never given a token, so it cannot print one.
package connect

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const tokenVariable = "TOOLGATE_TOKEN"

// Recipe is a client's configuration, and what a person must do besides.
type Recipe struct {
	Client string `json:"client"`
	Grant  string `json:"grant"`
	URL    string `json:"url"`
	Format string `json:"format"` // json, toml or sh
	Config string `json:"config"`
	Where  string `json:"where"`
	Token  string `json:"token_help"`
	Trust  string `json:"trust_help"`
}

// Clients are the names that For takes.
func Clients() (names []string) {
	for _, c := range clients() {
		names = append(names, c.name)
	}
	return names
}

// CheckClient refuses a name that is not among Clients.
func CheckClient(name string) error {
	if slices.Contains(Clients(), name) {
		return nil
	}
	return fmt.Errorf("unknown client %q; choose one of %s (stdio is for Claude Desktop, and any client that spawns a command)",
		diag.Clip(name, 64), strings.Join(Clients(), ", "))
}

// For is the recipe for one client.
func For(name string, t Target) (Recipe, error) {
	if err := CheckClient(name); err != nil {
		return Recipe{}, err
	}
	// Clients expand variables in their configuration, each by its own rules.
	if strings.Contains(t.URL, "$") {
		return Recipe{}, fmt.Errorf("the URL has a $, which a client would expand; write it as %%24")
	}
	r := clients()[slices.Index(Clients(), name)].recipe(t)
	r.Client, r.Grant, r.URL = name, t.Grant, t.URL
	switch {
	case strings.HasPrefix(t.URL, "http://"):
		r.Trust = "The URL is plain HTTP, so there is no certificate to trust."
	case t.CAFile == "":
		r.Trust = "A certificate from a public CA needs nothing. If a private CA issued it, run this again with --ca-file."
	}
	return r, nil
}

// exportToken says how the token gets into a client's environment.
func (t Target) exportToken(client string) string {
	if t.TokenSaved {
		return fmt.Sprintf("Start %s from a shell that has run:\nexport %s=\"$(cat %s)\"", client, tokenVariable, ShellWord(t.TokenFile))
	}
	return fmt.Sprintf("Start %s with %s set to %s.", client, tokenVariable, t.theToken())
}

func (t Target) theToken() string {
	if t.TokenSaved {
		return "the token in " + t.TokenFile
	}
	return fmt.Sprintf("the token that 'toolgate grant create' printed ('toolgate grant rotate %s' makes a new one)", t.Grant)
}

func (t Target) exportCA(variable string) string {
	return fmt.Sprintf("export %s=%s", variable, ShellWord(t.CAFile))
}

func (t Target) orRelay() string {
	return fmt.Sprintf("\nThe sure way is the relay, which is given the CA directly: toolgate connect %s --client stdio", t.Grant)
}

var plainWord = regexp.MustCompile(`^[\w./:@%+,-]+$`)

// ShellWord is text as one word of a POSIX shell's command.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
