package main

import (
	"flag"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	install  = flag.Bool("install", false, "run the slow tests that build and install toolgate")
	released = flag.String("released", "", "the `path` of a release's binary to test")
	emulator = flag.String("emulator", "", "the `program` that runs the released binary")
)

// installation is the command that runs a toolgate outside the checkout.
type installation []string

func (i installation) with(args ...string) []string { return slices.Concat(i[1:], args) }

func (i installation) run(g *gateway, args ...string) output {
	g.t.Helper()
	return g.runProgram(i[0], i.with(args...)...)
}

// serve is gateway.start for this binary, with no shared Wasm cache.
func (i installation) serve(g *gateway) {
	g.t.Helper()
	g.listenOn("127.0.0.1:0")
	g.launch(i[0], i.with("serve")...)
}

// initAndDeny goes from an empty folder to a plugin's denial.
func (i installation) initAndDeny(t *testing.T) {
	t.Helper()
	g, server := beforeInit(t)
	if *emulator != "" { // an emulated binary cannot run itself again, as it must to start a server
		remote := httptest.NewServer(g.upstream)
		t.Cleanup(remote.Close)
		server = []string{"--url", remote.URL + "/mcp"}
	}
	g.upstream.answerWith(t, "tools/list", `{"tools": [{"name": "install", "inputSchema": {"type": "object"}}]}`)
	i.run(g, append([]string{"init"}, server...)...).exits(0, "Found 1 tool")
	g.write(files{"policy.json": denyExcept(`"install": {"plugins": [{"use": "package-allowlist",
		"config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}}}]}`)})
	if *emulator != "" {
		g.write(files{"gateway.toml": g.read("gateway.toml") + "\n[plugins.package-allowlist]\ntimeout = \"30s\"\n"})
	}
	i.serve(g)
	i.run(g, "call", "install", `{"packages": ["numpy"]}`).exits(0, "numpy")
	i.run(g, "call", "install", `{"packages": ["evil-package"]}`).exits(1, "plugin package-allowlist refused", "not on the allowlist")
	g.forwarded(1)
	g.stop()
}

// installStep runs a program in the checkout's root, and returns what it printed.
func installStep(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need(t, program), args...)
	cmd.Dir, cmd.Env = repository, append(os.Environ(), env...)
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
	installStep(t, []string{"DIST=" + dist, "VERSION=1.2.3"}, repository+"/cmd/toolgate/packaging/build", "linux-"+strings.Replace(arch, "armhf", "armv7", 1))
	deb := filepath.Join(dist, "toolgate_1.2.3_"+arch+".deb")
	installStep(t, nil, "dpkg-deb", "--raw-extract", deb, root)
	contains(t, readFile(t, root, "DEBIAN/conffiles"), "/etc/toolgate/gateway.toml")
	contains(t, readFile(t, root, "usr/lib/systemd/system/toolgate.service"), "ExecStart=/usr/bin/toolgate serve -c /etc/toolgate/gateway.toml")
	contains(t, readFile(t, root, "usr/share/bash-completion/completions/toolgate"), "__start_toolgate")
	toolgate := installation{filepath.Join(root, "usr/bin/toolgate")}
	toolgate.initAndDeny(t)

	// The packaged configuration, with only its port and data folder moved.
	g, _ := beforeInit(t)
	g.write(files{"gateway.toml": strings.Replace(readFile(t, root, "etc/toolgate/gateway.toml"), `"/var/lib/toolgate"`, `"data"`, 1)})
	toolgate.run(g, "version").exits(0, "v1.2.3")
	toolgate.serve(g)
	toolgate.run(g, "call", "sandbox_session", `{"action": "create", "name": "demo", "language": "python"}`).exits(0)
	toolgate.run(g, "call", "sandbox_install", `{"session": "demo", "packages": ["evil-package"]}`).exits(1, "not on the allowlist")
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

	toolgate := installation{filepath.Join(bin, "toolgate")}
	contains(t, installStep(t, nil, toolgate[0], "version"), "v1.2.3")
	toolgate.initAndDeny(t)
}

func TestReleasedBinary(t *testing.T) {
	if *released == "" {
		t.Skip("needs a release; .ci/release runs it, with -released")
	}
	toolgate := installation{*released}
	if *emulator != "" {
		toolgate = installation{need(t, *emulator), *released}
	}
	toolgate.initAndDeny(t)
}
