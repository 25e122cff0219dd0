package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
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

func (a *app) pluginInspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "inspect FILE|NAME",
		Short: "Describe a module or a bundled plugin, and say whether it would load",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			read := gateway.ReadWasm
			if slices.Contains(plugins.Names(), args[0]) {
				read = plugins.Wasm
			}
			wasm, err := read(args[0])
			if err != nil {
				return err
			}
			report := plugin.Inspect(cmd.Context(), wasm)
			return cmp.Or(a.printRows(report, reportRows(report)), failIf(!report.Loads))
		},
	}
}

func reportRows(r plugin.Report) [][]string {
	abi := "unknown"
	if r.ABI != 0 {
		abi = strconv.Itoa(r.ABI)
	}
	rows := [][]string{{"Size", fmt.Sprintf("%s (%d bytes)", humanize.IBytes(uint64(r.Size)), r.Size)}, {"SHA-256", r.SHA256}, {"ABI", abi}}
	rows = slices.Concat(rows, functionRows("Exports", r.Exports), functionRows("Imports", r.Imports))
	switch {
	case !r.Loads:
		return append(rows, []string{"Loads", "no: " + r.Problem})
	case r.NeedsConfig != "":
		return append(rows, []string{"Loads", "only with a config; without one, " + r.NeedsConfig})
	}
	return append(rows, []string{"Loads", "yes"})
}

func functionRows(heading string, functions []plugin.Function) (rows [][]string) {
	for _, f := range functions {
		rows = append(rows, []string{heading, f.Name + " " + f.Type})
		heading = ""
	}
	return rows
}
