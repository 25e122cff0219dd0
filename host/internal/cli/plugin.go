package cli

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugindev"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/plugins"
)

func (a *app) pluginCommand() *cobra.Command {
	return group("plugin", "Write, build, test and inspect Wasm rules",
		a.pluginNewCommand(), a.pluginBuildCommand(), a.pluginTestCommand(), a.pluginInspectCommand())
}

func (a *app) pluginNewCommand() *cobra.Command {
	var language string
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a plugin: a rule, its tests and the SDK",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			for _, lang := range plugindev.Languages() {
				if strings.EqualFold(lang.Name, language) {
					return a.newPlugin(filepath.Clean(args[0]), lang)
				}
			}
			return usagef("--lang must be go or rust, not %q", language)
		},
	}
	cmd.Flags().StringVar(&language, "lang", "go", "the `LANGUAGE`: go or rust")
	return cmd
}

const pluginSteps = `Created a plugin in %[1]s. Its rule is %[2]s.

1. Build it and run its cases:

   toolgate plugin test %[3]s

2. Name it in %[4]s:

   [plugins.%[5]s]
   wasm = %[6]s

3. Use it in a policy, under "tools":

   "sandbox_session": { "plugins": [{ "use": "%[5]s" }] }
`

func (a *app) newPlugin(dir string, lang plugindev.Language) error {
	module, err := pathFrom(filepath.Dir(a.configPath), filepath.Join(dir, plugindev.ModuleFile))
	if err != nil {
		return err
	}
	files, err := plugindev.New(dir, lang)
	if err != nil {
		return err
	}
	name := pluginName(dir)
	created := map[string]any{"dir": dir, "lang": lang.Name, "name": name, "files": files}
	return a.printf(created, pluginSteps, diag.Visible(dir), diag.Visible(filepath.Join(dir, lang.RuleFile)),
		diag.Visible(connect.ShellWord(dir)), diag.Visible(a.configPath), name, diag.Visible(string(rawjson.Quote(module))))
}

// pathFrom is how a file in the folder base names file: relatively if it lies below base.
func pathFrom(base, file string) (string, error) {
	base, err := filepath.Abs(base)
	if err != nil {
		return "", err
	}
	file, err = filepath.Abs(file)
	return strings.TrimPrefix(file, base+string(filepath.Separator)), err
}

// pluginName is the folder's name as a key of gateway.toml that hides no bundled plugin.
func pluginName(dir string) string {
	dir, _ = filepath.Abs(dir) // if that fails, the fallback below serves
	name := strings.Join(regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(filepath.Base(dir)), -1), "-")
	if name == "" || len(name) > 32 || slices.Contains(plugins.Names(), name) {
		return "my-rule"
	}
	return name
}
