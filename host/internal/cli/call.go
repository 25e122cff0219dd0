package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// maxCallArguments bounds what call reads from stdin.
const maxCallArguments = 64 << 20

func (a *app) callCommand() *cobra.Command {
	var flags connectionFlags
	cmd := &cobra.Command{
		Use:   "call TOOL [JSON]",
		Short: "Call a tool through the running gateway",
		Long: `Call a tool through the running gateway, as an MCP client would.

JSON is an object of arguments, or - to read one from stdin. The token comes from
--token-file or --grant, else from TOOLGATE_TOKEN, else from the first declared grant.
The exit status is 1 if the call is denied or fails.`,
		Example: `  toolgate call sandbox_install '{"session": "demo", "packages": ["numpy"]}'`,
		Args:    checkCallArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			arguments, err := a.callArguments(args[1:])
			if err != nil {
				return err
			}
			gateway, err := flags.resolve(a.configPath)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
			defer stop()
			return a.callTool(ctx, gateway, args[0], arguments)
		},
	}
	flags.register(cmd)
	return cmd
}

func checkCallArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return usagef("call needs a tool's name, then its arguments as JSON if it takes any:\n%s\n%s", strings.TrimSpace(cmd.Example),
			"To list a grant's tools: toolgate connect GRANT --client curl | sh")
	case len(args) > 2:
		return usagef("call takes a tool's name and one JSON object; put the object in single quotes:\n%s", strings.TrimSpace(cmd.Example))
	}
	return nil
}

// callArguments stay raw JSON, so that large numbers survive.
func (a *app) callArguments(args []string) (jsontext.Value, error) {
	if len(args) == 0 {
		return jsontext.Value("{}"), nil
	}
	arguments := jsontext.Value(args[0])
	if args[0] == "-" {
		var err error
		text := transform.NewReader(a.stdin, unicode.BOMOverride(transform.Nop))
		if arguments, err = io.ReadAll(io.LimitReader(text, maxCallArguments+1)); err != nil {
			return nil, err
		}
		if len(arguments) > maxCallArguments {
			return nil, usagef("the arguments are larger than %d MiB", maxCallArguments>>20)
		}
	}
	const hint = `write them in single quotes, as in '{"name": "demo"}'`
	if err := arguments.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return nil, usagef("the arguments are not valid JSON: %s; %s", strings.TrimPrefix(err.Error(), "jsontext: "), hint)
	}
	if arguments.Kind() != '{' {
		return nil, usagef("the arguments must be a JSON object; %s", hint)
	}
	return arguments, nil
}

func (a *app) callTool(ctx context.Context, gateway *gatewayTarget, tool string, arguments jsontext.Value) error {
	raw, err := gateway.call(ctx, tool, rawjson.Value(arguments))
	if err != nil {
		return err
	}
	var result callResult
	if err := json.Unmarshal(raw, &result); err != nil {
		return fmt.Errorf("the answer is not a tool result: %w", err)
	}
	return cmp.Or(a.printf(raw, "%s", result), failIf(result.IsError))
}

// callResult is the part of a tool's result that a terminal can show.
type callResult struct {
	IsError    bool           `json:"isError"`
	Structured jsontext.Value `json:"structuredContent"`
	Content    []struct {
		Type string `json:"type"`
		Text string `json:"text"`
	} `json:"content"`
}

func (r callResult) String() string {
	var out strings.Builder
	show := func(text string) {
		for line := range strings.Lines(text) {
			// Tabs are layout, and cannot hide anything.
			cells := strings.Split(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), "\t")
			for i, cell := range cells {
				cells[i] = diag.Visible(cell)
			}
			out.WriteString(strings.Join(cells, "\t") + "\n")
		}
	}
	for _, block := range r.Content {
		if block.Type == "text" {
			show(block.Text)
		} else {
			show("[" + block.Type + " content; --json prints it]")
		}
	}
	if len(r.Content) == 0 {
		show(string(r.Structured))
	}
	return out.String()
}
