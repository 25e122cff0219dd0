package upstream

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// inherited is all that a child sees of the gateway's environment, besides the
// LC_* variables: the rest may hold secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LANGUAGE",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
}

// command prepares an upstream's process. Of two settings of a variable, the later counts.
func command(u *config.Upstream) (*exec.Cmd, error) {
	cmd := exec.Command(u.Command[0], u.Command[1:]...)
	cmd.Dir, cmd.SysProcAttr = u.Dir, &syscall.SysProcAttr{}
	cmd.Env = []string{"PYTHONUNBUFFERED=1"} // or printed text is glued to messages
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); slices.Contains(inherited, name) || strings.HasPrefix(name, "LC_") {
			cmd.Env = append(cmd.Env, setting)
		}
	}
	if u.User != "" {
		if err := runAs(cmd, u.User); err != nil {
			return nil, fmt.Errorf("running it as %q: %w", u.User, err)
		}
	}
	for name, value := range u.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, cmd.Err
}

func runAs(cmd *exec.Cmd, name string) error {
	lookup := user.Lookup
	if _, err := strconv.Atoi(name); err == nil {
		lookup = user.LookupId
	}
	account, err := lookup(name)
	if err != nil {
		return err
	}
	groups, err := account.GroupIds()
	if err != nil {
		return err
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return err
		}
		ids = append(ids, uint32(id))
	}
	if account.Uid != strconv.Itoa(os.Geteuid()) {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}
	}
	cmd.Env = append(cmd.Env, "HOME="+account.HomeDir, "USER="+account.Username, "LOGNAME="+account.Username)
	return nil
}

// Check reports what would keep an upstream's command from starting, as far as
// that shows without running it.
func Check(u *config.Upstream) error {
	if len(u.Command) == 0 {
		return nil
	}
	cmd, err := command(u)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(cmd.Path) {
		cmd.Path = filepath.Join(u.Dir, cmd.Path)
	}
	if _, err := os.Stat(u.Dir); err != nil {
		return err
	}
	_, err = exec.LookPath(cmd.Path)
	return err
}
