package commands_test

import (
	"flag"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

var (
	install  = flag.Bool("install", false, "run the slow tests that build and install toolgate")
	released = flag.String("released", "", "the `path` of a release's binary to test")
	emulator = flag.String("emulator", "", "the `program` that runs the released binary")
)

// initAndDeny goes from an empty folder to a plugin's denial.
func initAndDeny(i harness.Installation, t *testing.T) {
	t.Helper()
	g, server := harness.BeforeInit(t)
	if *emulator != "" { // an emulated binary cannot run itself again, as it must to start a server
		remote := httptest.NewServer(g.Upstream)
		t.Cleanup(remote.Close)
		server = []string{"--url", remote.URL + "/mcp"}
	}
	g.Upstream.AnswerWith(t, "tools/list", `{"tools": [{"name": "install", "inputSchema": {"type": "object"}}]}`)
	i.Run(g, append([]string{"init"}, server...)...).Exits(0, "Found 1 tool")
	g.Write(harness.Files{"policy.json": harness.DenyExcept(`"install": {"plugins": [{"use": "package-allowlist",
		"config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}}}]}`)})
	if *emulator != "" {
		g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + "\n[plugins.package-allowlist]\ntimeout = \"30s\"\n"})
	}
	i.Serve(g)
	i.Run(g, "call", "install", `{"packages": ["numpy"]}`).Exits(0, "numpy")
	i.Run(g, "call", "install", `{"packages": ["evil-package"]}`).Exits(1, "plugin package-allowlist refused", "not on the allowlist")
	g.Forwarded(1)
	g.Stop()
}

// installStep runs a program in the checkout's root, and returns what it printed.
func installStep(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Need(t, program), args...)
	cmd.Dir, cmd.Env = harness.Repository, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func installTest(t *testing.T) {
	t.Helper()
	if !*install {
		t.Skip("slow; .ci/run runs it, with -install")
	}
	t.Parallel()
}

func TestInstalledFromTheDebianPackage(t *testing.T) {
	installTest(t)
	arch := installStep(t, nil, "dpkg", "--print-architecture")
	dist, root := t.TempDir(), t.TempDir()
	installStep(t, []string{"DIST=" + dist, "VERSION=1.2.3"}, harness.Repository+"/cmd/toolgate/packaging/build", "linux-"+strings.Replace(arch, "armhf", "armv7", 1))
	deb := filepath.Join(dist, "toolgate_1.2.3_"+arch+".deb")
	installStep(t, nil, "dpkg-deb", "--raw-extract", deb, root)
	assert.Contains(t, harness.ReadFile(t, root, "DEBIAN/conffiles"), "/etc/toolgate/gateway.toml")
	assert.Contains(t, harness.ReadFile(t, root, "usr/lib/systemd/system/toolgate.service"), "ExecStart=/usr/bin/toolgate serve -c /etc/toolgate/gateway.toml")
	assert.Contains(t, harness.ReadFile(t, root, "usr/share/bash-completion/completions/toolgate"), "__start_toolgate")
	toolgate := harness.Installation{filepath.Join(root, "usr/bin/toolgate")}
	initAndDeny(toolgate, t)

	// The packaged configuration, with only its port and data folder moved.
	g, _ := harness.BeforeInit(t)
	g.Write(harness.Files{"gateway.toml": strings.Replace(harness.ReadFile(t, root, "etc/toolgate/gateway.toml"), `"/var/lib/toolgate"`, `"data"`, 1)})
	toolgate.Run(g, "version").Exits(0, "v1.2.3")
	toolgate.Serve(g)
	toolgate.Run(g, "call", "sandbox_session", `{"action": "create", "name": "demo", "language": "python"}`).Exits(0)
	toolgate.Run(g, "call", "sandbox_install", `{"session": "demo", "packages": ["evil-package"]}`).Exits(1, "not on the allowlist")
}

func TestInstalledByGoInstall(t *testing.T) {
	installTest(t)
	const module = "github.com/toolgate-mcp/toolgate"
	origin, bin := t.TempDir(), t.TempDir()
	git := []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(t.TempDir(), "gitconfig"), "GIT_ALLOW_PROTOCOL=file"}
	snapshot := append([]string{"GIT_DIR=" + origin, "GIT_WORK_TREE=."}, git...) // of the files as they are, committed or not
	installStep(t, git, "git", "config", "--global", "url.file://"+origin+".insteadOf", "https://"+module)
	installStep(t, git, "git", "init", "--bare", origin)
	installStep(t, snapshot, "git", "add", ".")
	installStep(t, snapshot, "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--message=Snapshot")
	installStep(t, snapshot, "git", "tag", "v1.2.3")

	// An empty module cache holds no older v1.2.3. The usual one serves it the dependencies,
	// which go.sum has vouched for, and -trimpath lets their compiled code be reused.
	installStep(t, nil, "go", "mod", "download")
	downloads := filepath.Join(installStep(t, nil, "go", "env", "GOMODCACHE"), "cache/download")
	env := append([]string{"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + downloads, "GOSUMDB=off", "GOPRIVATE=" + module, "GOBIN=" + bin, "CGO_ENABLED=0"}, git...)
	installStep(t, env, "go", "install", "-modcacherw", "-trimpath", module+"/cmd/toolgate@latest")

	toolgate := harness.Installation{filepath.Join(bin, "toolgate")}
	assert.Contains(t, installStep(t, nil, toolgate[0], "version"), "v1.2.3")
	initAndDeny(toolgate, t)
}

func TestReleasedBinary(t *testing.T) {
	if *released == "" {
		t.Skip("needs a release; .ci/release runs it, with -released")
	}
	toolgate := harness.Installation{*released}
	if *emulator != "" {
		toolgate = harness.Installation{harness.Need(t, *emulator), *released}
	}
	initAndDeny(toolgate, t)
}
