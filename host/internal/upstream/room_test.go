package upstream

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// shellServer answers the handshake, and then waits for the end of its input.
const shellServer = `read -r line; id=${line#*\"id\":}
echo '{"jsonrpc":"2.0","id":'"${id%%,*}"',"result":{"protocolVersion":"2025-11-25"}}'; while read -r line; do :; done`

func shellConfig(t *testing.T) *config.Config {
	_, unavailable := process.System()
	return &config.Config{DataDir: t.TempDir(), Bounds: config.Bounds{Processes: 3, ResponseSize: 1 << 20, JSONDepth: 16},
		Upstreams: map[string]*config.Upstream{"u": {
			Name: "u", Command: []string{"/bin/sh", "-c", shellServer}, Dir: "/", Unconfined: unavailable != nil, Protocol: "2025-11-25", Isolation: config.IsolateGrant,
			Timeout: time.Minute, StartTimeout: time.Minute, IdleTimeout: time.Hour, StopTimeout: time.Minute,
		}}}
}

type stateful struct{}

func (stateful) Opens(string) bool { return false }
func (stateful) KeepsState() bool  { return true }

// tie starts the grant's process, and holds it until the route is untied.
func tie(t *testing.T, r *Route) string {
	t.Helper()
	r.Upstream, r.Name = "u", r.Grant
	name, err := r.Tie(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return name
}

func TestRoomIsMadeOnlyFromProcessesThatHoldNothing(t *testing.T) {
	var log bytes.Buffer
	pool := NewPool("test", nil, slog.New(slog.NewTextHandler(&log, nil)))
	pool.Configure(shellConfig(t), nil)
	use := func(r Route) string {
		r.Pool = pool
		defer r.Untie()
		return tie(t, &r)
	}
	own, withHandle := use(Route{Grant: "own", Opener: stateful{}}), use(Route{Grant: "handle"})
	pool.Processes.Keeps = func(name string) bool { return name == withHandle }
	idle, busy := use(Route{Grant: "idle"}), &Route{Pool: pool, Grant: "busy"}
	tie(t, busy)
	for range 2 {
		_, err := (&Route{Pool: pool, Upstream: "u", Grant: "late"}).Tie(t.Context())
		if coded, _ := errors.AsType[*wire.Error](err); coded == nil || coded.Code != wire.CodePastBound || !NotSent(err) {
			t.Errorf("got %v", err)
		}
	}
	if h := pool.Health()["u"]; h.Refusals != 2 || h.LastRefusal.IsZero() || h.Connections != 3 {
		t.Errorf("got %+v", h)
	}
	busy.Untie()
	if use(Route{Grant: "idle"}) == idle || use(Route{Grant: "own"}) != own || use(Route{Grant: "handle"}) != withHandle {
		t.Error("the wrong process was stopped")
	}
	pool.Close()
	if n := strings.Count(log.String(), "refused for want of room"); n != 1 || pool.processes != 0 {
		t.Errorf("%d records, and %d places taken", n, pool.processes)
	}
}

func TestCompetingGrantsNeverExceedTheBound(t *testing.T) {
	pool := NewPool("test", nil, slog.New(slog.DiscardHandler))
	pool.Configure(shellConfig(t), nil)
	var callers sync.WaitGroup
	for _, grant := range strings.Split("abcdefgh", "") {
		callers.Go(func() {
			for served := 0; served < 3; {
				r := &Route{Pool: pool, Upstream: "u", Grant: grant, Name: grant}
				if _, err := r.Tie(t.Context()); err == nil {
					served++
				}
				if n := pool.Health()["u"].Connections; n > 3 {
					t.Errorf("%d processes", n)
				}
				r.Untie()
				time.Sleep(time.Millisecond)
			}
		})
	}
	callers.Wait()
	if pool.Close(); pool.processes != 0 || len(pool.children) != 0 {
		t.Errorf("%d places are still taken", pool.processes)
	}
}

func TestPurgeStopsTheGrantsProcessesFirst(t *testing.T) {
	cfg, pool := shellConfig(t), NewPool("test", nil, slog.New(slog.DiscardHandler))
	cfg.Upstreams["u"].Command = append(cfg.Upstreams["u"].Command, "${grant.dir}")
	pool.Configure(cfg, nil)
	defer pool.Close()
	for _, grant := range []string{"alice", "bob"} {
		r := &Route{Pool: pool, Grant: grant}
		tie(t, r)
		defer r.Untie()
	}
	found, err := pool.Purge("alice")
	left, _ := os.ReadDir(filepath.Join(cfg.DataDir, process.Folders))
	if !found || err != nil || len(left) != 1 || left[0].Name() != "bob" || pool.Health()["u"].Connections != 1 {
		t.Errorf("got %v and %v, and left %v", found, err, left)
	}
}

func TestASystemThatCannotConfineNeedsAUserOrConsent(t *testing.T) {
	defer func() { system = process.System }()
	system = func() ([]string, error) { return nil, errors.New("no Landlock") }
	for want, upstreams := range map[string][]config.Upstream{
		Unavailable: {{}, {User: "0", NoNetwork: true}}, ByUser: {{User: "0"}}, Unconfined: {{Unconfined: true}},
	} {
		for _, u := range upstreams {
			u.Command, u.Dir = []string{"/bin/sh"}, "/"
			if how, _, _ := confinement(&u); how != want || (Check(&u) != nil) != (want == Unavailable) {
				t.Errorf("%+v is %s: %v", u, how, Check(&u))
			}
		}
	}
}

func TestWarningsNameEachWayOut(t *testing.T) {
	defer func() { system = process.System }()
	system = func() ([]string, error) { return nil, nil }
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "docker.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for text, want := range map[string][]string{
		`command = ["x", "--root=."]
		env.DOCKER_HOST = "unix://docker.sock"
		[store]
		url = "redis://127.0.0.1"`: {"only its other existing entries", "Docker's socket", "no password"},
		`command = ["x", "absent", ""]
		env.DOCKER_HOST = "unix://absent.sock"
		[store]
		url = "redis://:password@127.0.0.1"`: nil,
	} {
		cfg, err := config.Parse("gateway.toml", []byte("[upstreams.u]\n"+text))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, problem := range Warnings(cfg, nil) {
			got = append(got, problem.Message)
		}
		if !slices.EqualFunc(got, want, strings.Contains) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestToolsStillFindTheirSettingsInTheRealHome(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{".npmrc", ".gitconfig"} {
		if err := os.WriteFile(filepath.Join(home, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"HOME": home}
	moveHome(env, "/own", map[string]string{"npm_config_cache": "/mine"})
	if env["HOME"] != "/own" || env["NPM_CONFIG_USERCONFIG"] != home+"/.npmrc" || env["GIT_CONFIG_GLOBAL"] != home+"/.gitconfig" || env["PIP_CONFIG_FILE"]+env["NPM_CONFIG_CACHE"] != "" {
		t.Errorf("got %v", env)
	}
}
