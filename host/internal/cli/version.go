package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by a release build, with
// -ldflags "-X github.com/toolgate-mcp/toolgate/host/internal/cli.version=v1.2.3".
var version string

type buildInfo struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"` // empty when built outside a repository
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func currentBuild() buildInfo {
	build := buildInfo{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = info.Main.Version
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build.Commit = setting.Value
			}
		}
	}
	build.Version = cmp.Or(version, build.Version, "(devel)")
	return build
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			build := currentBuild()
			return a.printf(build, "toolgate %s %s %s\n", build.Version, build.Go, build.Platform)
		},
	}
}
