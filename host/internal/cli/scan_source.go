package cli

import (
	"errors"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// serverSource is how a command line names a server.
type serverSource struct {
	url       string
	upstream  string
	headers   []string
	env       []string
	noConfine bool
}

// addFlags adds --url, --header, --env and --no-confine. A command that also takes --upstream binds that itself.
func (s *serverSource) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.url, "url", "", "the server's `URL`, in place of a command")
	cmd.Flags().StringArrayVar(&s.headers, "header", nil, "a `'Name: value'` to send to --url; may hold ${VAR}; repeatable")
	cmd.Flags().StringArrayVar(&s.env, "env", nil, "a `NAME=value` for the command; may hold ${VAR}; repeatable")
	cmd.Flags().BoolVar(&s.noConfine, "no-confine", false, "let the command read and change all that you can, the gateway's keys included")
}

// sourceTools reaches the server that the flags and args name, and returns it, with
// each ${VAR} as written, and its tools' definitions.
func (a *app) sourceTools(cmd *cobra.Command, s *serverSource, args []string) (*config.Upstream, []rawjson.Value, error) {
	if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
		return nil, nil, usagef("put -- before the server's command, as in: %s -- node server.js", cmd.CommandPath())
	}
	cfg, err := s.config(a.configPath, args)
	if err != nil {
		return nil, nil, err
	}
	u, err := upstreamNamed(cfg, s.upstream)
	if err != nil {
		return nil, nil, err
	}
	tools, err := a.listTools(cmd.Context(), cfg, u)
	definitions := make([]rawjson.Value, len(tools))
	for i, tool := range tools {
		definitions[i] = tool.Definition
	}
	if s.upstream == "" {
		err = withoutPositions(err)
	}
	return u, definitions, err
}

func (s *serverSource) config(path string, command []string) (*config.Config, error) {
	hasCommand, hasURL := len(command) > 0, s.url != ""
	switch {
	case !hasCommand && !hasURL && s.upstream == "":
		return nil, usagef("name a server, with -- COMMAND… or --url URL")
	case hasCommand && hasURL, s.upstream != "" && (hasCommand || hasURL):
		return nil, usagef("name the server in one way only")
	case len(s.headers) > 0 && !hasURL:
		return nil, usagef("--header goes with --url")
	case len(s.env) > 0 && !hasCommand:
		return nil, usagef("--env goes with -- COMMAND…")
	case s.noConfine && !hasCommand:
		return nil, usagef("--no-confine goes with -- COMMAND…")
	case s.upstream != "":
		return config.Load(path)
	}
	return s.describe(command)
}

// describe goes through TOML, so that flags get the file's checks and defaults.
func (s *serverSource) describe(command []string) (*config.Config, error) {
	headers, badHeader := splitPairs(s.headers, ":", "--header", "'Name: value'")
	env, badEnv := splitPairs(s.env, "=", "--env", "NAME=value")
	if err := errors.Join(badHeader, badEnv); err != nil {
		return nil, err
	}
	table := map[string]any{"command": command, "env": env, "confine": !s.noConfine}
	if s.url != "" {
		table = map[string]any{"url": s.url, "headers": headers}
	}
	text, err := toml.Marshal(map[string]any{"upstreams": map[string]any{"server": table}})
	if err != nil {
		return nil, err
	}
	cfg, err := config.Parse(defaultConfig, text)
	if err != nil {
		return nil, usageError{withoutPositions(err)}
	}
	return cfg, nil
}

// splitPairs never quotes a pair in its errors, since it may hold a secret.
func splitPairs(pairs []string, separator, flag, form string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, separator)
		if !ok {
			return nil, usagef("write %s as %s", flag, form)
		}
		if _, repeated := values[name]; repeated {
			return nil, usagef("%s gives %q twice; keep one", flag, name)
		}
		values[name] = value
	}
	return values, nil
}

// withoutPositions words problems for flags, where there is no file to point into.
func withoutPositions(err error) error {
	problems, ok := errors.AsType[diag.Problems](err)
	if !ok {
		return err
	}
	flags := strings.NewReplacer("upstreams.server.headers.", "--header ", "upstreams.server.env.", "--env ",
		"upstreams.server.url", "--url", "upstreams.server.command", "the command", " where the gateway starts", "")
	var all []error
	for _, problem := range problems {
		all = append(all, errors.New(flags.Replace(problem.Message)))
	}
	return errors.Join(all...)
}
