package process

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// probeName makes the test binary a program that makes one attempt for each line of its input.
const probeName = "probe"

func TestMain(m *testing.M) {
	if os.Args[0] != probeName {
		os.Exit(m.Run())
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := append(strings.Fields(lines.Text()), "", "")
		fmt.Println(attempts[words[0]](words[1], words[2]))
	}
}

func errorOf[T any](_ T, err error) error { return err }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func withFile(path string, use func(fd int) error) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

var attempts = map[string]func(a, b string) error{
	"read":     func(a, _ string) error { return errorOf(os.ReadFile(a)) },
	"open":     func(a, _ string) error { return withFile(a, func(int) error { return nil }) },
	"list":     func(a, _ string) error { return errorOf(os.ReadDir(a)) },
	"write":    func(a, _ string) error { return os.WriteFile(a, []byte("changed"), 0o600) },
	"truncate": func(a, _ string) error { return os.Truncate(a, 0) },
	"mkdir":    func(a, _ string) error { return os.Mkdir(a, 0o700) },
	"remove":   func(a, _ string) error { return os.Remove(a) },
	"rename":   os.Rename,
	"link":     os.Link,
	"symlink":  os.Symlink,
	"chmod":    func(a, _ string) error { return os.Chmod(a, os.ModeSetuid|0o750) },
	"fchmod":   func(a, _ string) error { return withFile(a, func(fd int) error { return unix.Fchmod(fd, 0o750) }) },
	"procchmod": func(a, _ string) error {
		return withFile(a, func(fd int) error { return unix.Chmod(pathOf(fd), 0o750) })
	},
	"chown": func(a, _ string) error { return os.Chown(a, os.Getuid(), os.Getgid()) },
	"touch": func(a, _ string) error { return os.Chtimes(a, time.Unix(5, 0), time.Unix(7, 9)) },
	"xattr": func(a, _ string) error { return unix.Setxattr(a, "user.test", []byte("x"), 0) },
	"flags": func(a, _ string) error {
		return withFile(a, func(fd int) error {
			flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
			return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags))
		})
	},
	"lease": func(a, _ string) error {
		return withFile(a, func(fd int) error { return errorOf(unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)) })
	},
	"dial":   func(a, b string) error { return errorOf(net.Dial(a, b)) },
	"listen": func(a, b string) error { return errorOf(net.Listen(a, b)) },
	"signal": func(a, _ string) error { return unix.Kill(number(a), unix.SIGCONT) },
	"renice": func(a, _ string) error { return unix.Setpriority(unix.PRIO_PROCESS, number(a), 19) },
	"limit":  func(a, _ string) error { return unix.Prlimit(number(a), unix.RLIMIT_CORE, &unix.Rlimit{}, nil) },
	"affinity": func(a, _ string) error {
		var set unix.CPUSet
		_ = unix.SchedGetaffinity(0, &set)
		return unix.SchedSetaffinity(number(a), &set)
	},
	"uring": func(_, _ string) error {
		if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno == unix.ENOSYS {
			return errno
		}
		return nil
	},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func skipOrFail(t testing.TB, reason any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// site is a gateway's folder "gw", beside other things.
type site struct {
	t      testing.TB
	dir    string
	policy *Policy
	user   *User
}

func newSite(t testing.TB) *site {
	if _, err := System(); err != nil {
		skipOrFail(t, err)
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &site{t: t, dir: dir}
	s.create("gw/gateway.toml", "gw/policy.json", "gw/server.py", "gw/src/a", "gw/data/token", "work/a", "other/a")
	s.policy = &Policy{Network: true, Write: s.paths("work"),
		Protected: Protected{Hidden: s.paths("gw/data", "gw/gateway.toml"), ReadOnly: s.paths("gw/policy.json")}}
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) paths(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, s.path(name))
	}
	return paths
}

func (s *site) create(names ...string) {
	for _, path := range s.paths(names...) {
		must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(s.t, os.WriteFile(path, []byte("text"), 0o644))
	}
}

// running is a program of a site.
type running struct {
	*Process
	t      testing.TB
	folder string
	in     io.WriteCloser
	out    *bufio.Reader

	mu      sync.Mutex
	refused []string
}

func (s *site) start(grant, path string, args ...string) *running {
	s.t.Helper()
	folder, err := MakeFolder(s.path("gw/data"), Owner{grant, grant}, "u", s.user)
	must(s.t, err)
	stdin, in, err := os.Pipe()
	must(s.t, err)
	out, stdout, err := os.Pipe()
	must(s.t, err)
	defer stdin.Close()
	defer stdout.Close()
	r := &running{t: s.t, folder: folder, in: in, out: bufio.NewReader(out)}
	dir := s.dir
	if s.user != nil {
		dir = "/"
	}
	r.Process, err = Start(Command{
		Path: path, Args: args, Dir: dir, User: s.user, Folder: folder, Policy: s.policy, Stdio: [3]*os.File{stdin, stdout, stdout},
		Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + Home(folder), "TMPDIR=" + Temp(folder)},
		Refused: func(path string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.refused = append(r.refused, path)
		},
	})
	must(s.t, err)
	s.t.Cleanup(func() { r.Close(); in.Close(); out.Close() })
	return r
}

func (s *site) probe(grant string) *running { return s.start(grant, "/proc/self/exe", probeName) }

// run starts a program that the machine may lack.
func (s *site) run(program string, args ...string) *running {
	s.t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		skipOrFail(s.t, err)
	}
	return s.start("alice", path, append([]string{path}, args...)...)
}

func (r *running) line() string {
	r.t.Helper()
	line, err := r.out.ReadString('\n')
	must(r.t, err)
	return strings.TrimSpace(line)
}

func (r *running) try(attempt string) string {
	r.t.Helper()
	fmt.Fprintln(r.in, strings.ReplaceAll(attempt, "OWN", r.folder))
	return r.line()
}

func (r *running) can(attempts ...string) {
	r.t.Helper()
	for _, attempt := range attempts {
		if result := r.try(attempt); result != "<nil>" {
			r.t.Errorf("%s: %s", attempt, result)
		}
	}
}

func (r *running) cannot(attempts ...string) {
	r.t.Helper()
	for _, attempt := range attempts {
		result, refused := r.try(attempt), false
		for _, errno := range []unix.Errno{unix.EACCES, unix.EPERM, unix.EXDEV, unix.EOPNOTSUPP, unix.ENOSYS} {
			refused = refused || strings.HasSuffix(result, errno.Error())
		}
		if !refused {
			r.t.Errorf("%s was not refused: %s", attempt, result)
		}
	}
}

func hasABI(least int) bool {
	abi, _ := landlockABI()
	return abi >= least
}
