package upstream

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
)

// inherited is all that a child sees of the gateway's environment, besides the
// LC_* variables: the rest may hold secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
}

// homeSettings leads tools back to what they would have read in the user's real
// home: registries, git's identity, installed runtimes. The first path that exists counts.
var homeSettings = map[string][]string{
	"NPM_CONFIG_USERCONFIG": {".npmrc"},
	"PIP_CONFIG_FILE":       {".config/pip/pip.conf", ".pip/pip.conf"},
	"UV_CONFIG_FILE":        {".config/uv/uv.toml"},
	"GIT_CONFIG_GLOBAL":     {".gitconfig", ".config/git/config"},
	"DOCKER_CONFIG":         {".docker"},
	"PYTHONUSERBASE":        {".local/lib/.."}, // only if something is installed there
	"PYENV_ROOT":            {".pyenv"},
	"RUSTUP_HOME":           {".rustup"},
	"VOLTA_HOME":            {".volta"},
	"ASDF_DATA_DIR":         {".asdf"},
	"MISE_DATA_DIR":         {".local/share/mise"},
	"MISE_CONFIG_DIR":       {".config/mise"},
}

// command prepares an upstream's process for one grant, and makes its folder if it needs one.
func command(u *config.Upstream, owner process.Owner, dataDir string, protected *process.Protected) (c process.Command, err error) {
	how, _, err := confinement(u)
	if err != nil {
		return c, err
	}
	if c.Path, err = program(u); err != nil {
		return c, err
	}
	env := environment()
	user, identity, err := account(u.User)
	if err != nil {
		return c, err
	}
	maps.Copy(env, identity)
	c.Dir, c.User = u.Dir, user
	folder := sync.OnceValues(func() (_ string, err error) {
		if c.Folder, err = process.MakeFolder(dataDir, owner, u.Name, user); err != nil {
			err = fmt.Errorf("making its folder: %w", err)
		}
		return c.Folder, err
	})
	var declared map[string]string
	if c.Args, declared, err = u.ForGrant(func(string) (string, error) { return folder() }); err != nil { // dir is the only name
		return c, err
	}
	if how == Confined {
		if _, err := folder(); err != nil {
			return c, err
		}
		c.Policy, env["TMPDIR"] = policyOf(u, protected), process.Temp(c.Folder)
		if _, set := declared["HOME"]; !set {
			moveHome(env, process.Home(c.Folder), declared)
		}
	}
	maps.Copy(env, declared)
	for name, value := range env {
		c.Env = append(c.Env, name+"="+value)
	}
	return c, nil
}

// program is looked up on the gateway's PATH. A relative path starts at dir.
func program(u *config.Upstream) (string, error) {
	if strings.Contains(u.Command[0], "/") {
		return u.Command[0], nil
	}
	return exec.LookPath(u.Command[0])
}

func environment() map[string]string {
	env := map[string]string{"PYTHONUNBUFFERED": "1"} // or printed text is glued to messages
	for _, setting := range os.Environ() {
		if name, value, _ := strings.Cut(setting, "="); slices.Contains(inherited, name) || strings.HasPrefix(name, "LC_") {
			env[name] = value
		}
	}
	return env
}

func moveHome(env map[string]string, home string, declared map[string]string) {
	for name, paths := range homeSettings {
		for _, path := range slices.Backward(paths) {
			if path = env["HOME"] + "/" + path; filepath.IsAbs(env["HOME"]) && exists(path) {
				env[name] = filepath.Clean(path)
			}
		}
	}
	// The user's settings may name caches that it cannot write.
	env["HOME"], env["NPM_CONFIG_CACHE"], env["UV_CACHE_DIR"] = home, filepath.Join(home, ".npm"), filepath.Join(home, ".cache/uv")
	for name := range declared {
		if strings.HasPrefix(name, "npm_config_") { // npm takes either case
			delete(env, strings.ToUpper(name))
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// account looks up an upstream's user, and its variables. The user is nil if it is our own.
func account(name string) (_ *process.User, env map[string]string, err error) {
	if name == "" {
		return nil, nil, nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("running it as %q: %w", name, err)
		}
	}()
	lookup := user.Lookup
	if _, err := strconv.Atoi(name); err == nil {
		lookup = user.LookupId
	}
	found, err := lookup(name)
	if err != nil {
		return nil, nil, err
	}
	groups, err := found.GroupIds()
	if err != nil {
		return nil, nil, err
	}
	var ids []int
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, int(id))
	}
	env = map[string]string{"HOME": found.HomeDir, "USER": found.Username, "LOGNAME": found.Username}
	if ids[0] == os.Geteuid() {
		return nil, env, nil
	}
	return &process.User{UID: ids[0], GID: ids[1], Groups: ids[2:]}, env, nil
}

// Check reports what would keep an upstream's command from starting, as far as
// that shows without running it.
func Check(u *config.Upstream) error {
	if len(u.Command) == 0 {
		return nil
	}
	if _, _, err := confinement(u); err != nil {
		return err
	}
	if _, _, err := account(u.User); err != nil {
		return err
	}
	path, err := program(u)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(u.Dir, path)
	}
	if _, err := os.Stat(u.Dir); err != nil {
		return err
	}
	_, err = exec.LookPath(path)
	return err
}
