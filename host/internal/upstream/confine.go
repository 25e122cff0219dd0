package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
)

// How a stdio server is kept from the gateway.
const (
	Confined    = "confined"
	ByUser      = "user"        // the system cannot confine it, and it has a user
	Unconfined  = "off"         // confine = false
	Unavailable = "unavailable" // the system cannot confine it, so it does not start
)

// system is replaced in tests.
var system = process.System

// confinement is empty for an upstream that is no command. The error is why an Unavailable one cannot start.
func confinement(u *config.Upstream) (how string, lacks []string, err error) {
	if len(u.Command) == 0 {
		return "", nil, nil
	}
	if u.Unconfined {
		return Unconfined, nil, nil
	}
	lacks, err = system()
	switch {
	case err == nil:
		return Confined, lacks, nil
	case u.NoNetwork:
		return Unavailable, []string{err.Error()}, fmt.Errorf("network = false cannot be enforced: %w; remove that key, and give it a user or confine = false", err)
	case u.User != "":
		return ByUser, []string{err.Error()}, nil
	}
	return Unavailable, []string{err.Error()},
		fmt.Errorf("it cannot be confined: %w; give it a user of its own, or set confine = false (--no-confine for init and scan) to let it use the gateway's files", err)
}

// binary is our own file. Linux would name another once it has been replaced.
var binary, _ = os.Executable()

// protectedBy is what no confined server may touch: the files of these configurations, the loaded ones and our binary.
func protectedBy(loaded []string, configs ...*config.Config) *process.Protected {
	p := &process.Protected{ReadOnly: append([]string{binary}, loaded...)}
	for _, cfg := range configs {
		for _, file := range cfg.SecretFiles() {
			if filepath.Dir(file) != cfg.DataDir {
				p.Hidden = append(p.Hidden, file, file+".next") // the second is disk.Replace's draft
			}
		}
		entries, _ := os.ReadDir(cfg.DataDir) // it may not exist yet
		for _, entry := range entries {
			if entry.Type() == os.ModeSymlink { // a part that is kept elsewhere
				p.Hidden = append(p.Hidden, filepath.Join(cfg.DataDir, entry.Name()))
			}
		}
		p.ReadOnly = append(p.ReadOnly, cfg.PublicFiles()...)
		for _, u := range cfg.Upstreams {
			p.Shared = append(p.Shared, writable(u)...)
		}
	}
	p.ReadOnly = config.OnlyFiles(p.ReadOnly)
	for i, file := range p.ReadOnly {
		p.ReadOnly[i], _ = filepath.Abs(file) // it fails only where the file could not be loaded either
	}
	return p
}

// writable is write, and each folder that an argument names, alone or as in --root=FOLDER.
func writable(u *config.Upstream) []string {
	paths := slices.Clone(u.Write)
	for _, argument := range u.Command[min(1, len(u.Command)):] {
		if strings.HasPrefix(argument, "-") {
			_, argument, _ = strings.Cut(argument, "=")
		}
		path := argument
		if !filepath.IsAbs(path) {
			path = u.Dir + "/" + path // not cleaned, since ".." may follow a link
		}
		if info, err := os.Stat(path); argument != "" && err == nil && info.IsDir() {
			paths = append(paths, strings.TrimSuffix(path, "/."))
		}
	}
	return paths
}

func policyOf(u *config.Upstream, protected *process.Protected) *process.Policy {
	p := &process.Policy{Protected: *protected, Write: writable(u), Network: !u.NoNetwork}
	p.Shared = slices.Concat(p.Shared, p.Write) // a folder may have appeared since the last reload
	return p
}

// Trial makes the pool one for a command that starts a server only to look at it. Servers get
// their folders in scratch, and are kept from the files of all these configurations.
func (p *Pool) Trial(scratch string, configs ...*config.Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dataDir, p.protected = scratch, protectedBy(nil, configs...)
}

var errExposed = errors.New("it had access to a file that the gateway now loads")

// stopExposed does not wait for running calls, since an agent could keep one running. The caller holds the lock.
func (p *Pool) stopExposed() {
	var exposure process.Exposure
	for c := range p.children {
		if c.process == nil {
			continue
		}
		if exposure == nil {
			exposure = p.protected.Exposure()
		}
		if exposure.Includes(c.process) {
			c.interrupt(errExposed)
		}
	}
}

// Warnings is what check and the log say of each stdio server's confinement. cfg must be expanded.
func Warnings(cfg *config.Config, loaded []string) (problems diag.Problems) {
	protected := protectedBy(loaded, cfg)
	for _, name := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		u := cfg.Upstreams[name]
		if how, _, _ := confinement(u); how != Confined {
			continue
		}
		for _, warning := range slices.Concat(policyOf(u, protected).Warnings(), waysOut(u, cfg.Store)) {
			problems.Warn(cfg.Position("upstreams", name, "command"), "upstream %q: %s", name, warning)
		}
	}
	return problems
}

// waysOut names the services through which a confined server could still take over. It connects to none.
func waysOut(u *config.Upstream, store *config.Store) (warnings []string) {
	if socket := dockerSocket(u); socket != "" {
		warnings = append(warnings, "it can reach Docker's socket "+socket+", so code that runs in the server itself is not contained; give it a user without that access, unless it needs Docker")
	}
	if store == nil || u.NoNetwork {
		return warnings
	}
	if address, err := url.Parse(store.URL); err == nil {
		if password, _ := address.User.Password(); password == "" {
			warnings = append(warnings, "it can reach the store, which has no password, and make itself a grant there; give Redis a password, or set network = false")
		}
	}
	return warnings
}

func dockerSocket(u *config.Upstream) string {
	host := cmp.Or(u.Env["DOCKER_HOST"], "unix:///var/run/docker.sock")
	socket, local := strings.CutPrefix(host, "unix://")
	info, err := os.Stat(socket)
	if !local || err != nil || info.Mode().Type() != os.ModeSocket {
		return ""
	}
	if user, _, err := account(u.User); err != nil || user != nil && !user.CanWrite(info) || user == nil && unix.Access(socket, unix.W_OK) != nil {
		return ""
	}
	return socket
}
