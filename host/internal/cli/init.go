package cli

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/risk"
)

const (
	starterPolicyFile = "policy.json"
	starterTestFile   = "policy.test.json"
	starterGrant      = "agent"
)

// initResult is what init did.
type initResult struct {
	Files  []string `json:"files"`
	Grant  string   `json:"grant"`
	Tools  int      `json:"tools"`
	Preset string   `json:"preset"` // the one that was written, or ""
	Notes  []string `json:"notes"`
}

func (a *app) initCommand() *cobra.Command {
	var source serverSource
	var noPreset bool
	cmd := &cobra.Command{
		Use:   "init {-- COMMAND... | --url URL}",
		Short: "Write a configuration, a policy and its test for a server",
		Long: `List a server's tools, and write a configuration with a first grant, a policy and a test of it,
in the folder of -c. Nothing is overwritten, and after a failure nothing is left.`,
		Example: `  toolgate init -- npx -y @modelcontextprotocol/server-filesystem /srv/shared
  toolgate init --url https://example.com/mcp --header 'Authorization: Bearer ${API_TOKEN}'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := errors.Join(refusePlainSecrets("--header", ":", source.headers), refusePlainSecrets("--env", "=", source.env)); err != nil {
				return err
			}
			if err := refuseExisting(a.configPath, a.besideConfig(starterPolicyFile), a.besideConfig(starterTestFile)); err != nil {
				return err
			}
			u, definitions, err := a.sourceTools(cmd, &source, args)
			if err != nil {
				return err
			}
			result, err := a.writeStarter(u, risk.Rate(definitions), noPreset)
			if err != nil {
				return err
			}
			return a.printInitResult(result)
		},
	}
	source.addFlags(cmd)
	cmd.Flags().BoolVar(&noPreset, "no-preset", false, "write the policy from the tools' ratings even if a preset fits")
	return cmd
}

func (a *app) besideConfig(name string) string {
	return filepath.Join(filepath.Dir(a.configPath), name)
}

var secretName = regexp.MustCompile(`(?i)(authorization|cookie|credentials?|key|password|secret|token)$`)

// refusePlainSecrets keeps secrets out of a file that is meant for version control.
func refusePlainSecrets(flag, separator string, pairs []string) error {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, separator)
		if ok && secretName.MatchString(name) && !strings.Contains(value, "${") {
			return usagef("%s %s looks like a secret, and would be written to the configuration; export it, and give its name in single quotes: %s '%s%s${VAR}'",
				flag, name, flag, name, separator)
		}
	}
	return nil
}

func refuseExisting(paths ...string) error {
	taken := slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	})
	if len(taken) > 0 {
		return fmt.Errorf("init overwrites nothing, and found %s; choose another folder with -c FOLDER/%s", strings.Join(taken, ", "), defaultConfig)
	}
	return nil
}

func (a *app) writeStarter(u *config.Upstream, report risk.Report, noPreset bool) (*initResult, error) {
	result := &initResult{Grant: starterGrant, Tools: len(report.Tools)}
	policyText, compiled, err := result.choosePolicy(u, report, noPreset)
	if err != nil {
		return nil, err
	}
	configText, err := starterConfig(a.configPath, u)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{
		a.besideConfig(starterPolicyFile): policyText,
		a.besideConfig(starterTestFile):   starterTests(compiled, report),
	}
	if ignore := a.besideConfig(".gitignore"); refuseExisting(ignore) == nil {
		files[ignore] = []byte("# Keys, tokens and the audit log.\n/data/\n")
	} else {
		result.Notes = append(result.Notes, ignore+" is left as it is. Have it ignore data/, which holds keys and tokens.")
	}
	if files[filepath.Clean(a.configPath)] != nil {
		return nil, usagef("-c names the configuration, which cannot be called %s", filepath.Base(a.configPath))
	}
	files[a.configPath] = configText
	result.Files = slices.Sorted(maps.Keys(files))
	return result, createAll(filepath.Dir(a.configPath), files)
}

// createAll writes all of the files, which are in dir, or none.
func createAll(dir string, files map[string][]byte) (err error) {
	var made []string // what to remove, in that order
	for missing := dir; refuseExisting(missing) == nil && missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		made = append(made, missing)
	}
	defer func() {
		for i := 0; err != nil && i < len(made); i++ {
			_ = os.Remove(made[i]) // the first error is the one to report
		}
	}()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for path, text := range files {
		if err := disk.Create(path, bytes.NewReader(text), 0o644); err != nil {
			return err
		}
		made = slices.Insert(made, 0, path)
	}
	return nil
}

func (a *app) printInitResult(result *initResult) error {
	if a.json {
		return a.printJSON(result)
	}
	fmt.Fprintf(a.stdout, "Found %d tools, and wrote %s.\n", result.Tools, diag.Visible(strings.Join(result.Files, ", ")))
	for _, note := range result.Notes {
		fmt.Fprintln(a.stdout, diag.Visible(note))
	}
	fmt.Fprintf(a.stdout, "\nRead %s, and then:\n", diag.Visible(a.besideConfig(starterPolicyFile)))
	return a.printTable([][]string{
		{"  " + a.commandLine("check", "--live"), "# compare the policy with the server"},
		{"  " + a.commandLine("test"), "# run " + starterTestFile},
		{"  " + a.commandLine("serve"), "# start the gateway"},
		{"  " + a.commandLine("connect", starterGrant, "--client", "claude-code"), "# configure a client"},
	})
}
