package process

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheGatewaysFilesAreOutOfReach(t *testing.T) {
	s := newSite(t)
	must(t, os.Symlink("data/token", s.path("gw/shortcut")))
	must(t, os.Link(s.path("gw/gateway.toml"), s.path("gw/twin")))
	bob, alice := s.probe("bob"), s.probe("alice")
	bob.can("write OWN/notes")
	alice.can("read gw/policy.json", "read gw/server.py", "read other/a", "list gw", "list /", "list gw/src", "write /dev/null", "symlink "+s.path("gw/data")+" OWN/l")
	alice.cannot("read gw/data/token", "list gw/data", "read gw/gateway.toml", "read gw/shortcut", "read gw/twin", "read OWN/l/token", "list OWN/..",
		"read "+bob.folder+"/notes", "list "+bob.folder, "read /proc/self/root"+s.path("gw/data/token"),
		"link gw/data/token OWN/t", "link gw/policy.json OWN/p", "rename gw gw2", "rename OWN/home gw/home", "rename OWN OWN2", "write other/a", "write other/b", "mkdir gw/d", "uring")
	for _, change := range []string{"write", "truncate", "remove", "chmod", "fchmod", "procchmod", "chown", "touch", "xattr", "flags", "lease"} {
		alice.cannot(change+" gw/policy.json", change+" OWN/l/token")
	}
	alice.cannot("chmod gw/data", "chmod gw", "chmod OWN/l", "chmod OWN/..", "chown /dev/null")
}

func TestItsOwnFolderAndWriteAreFullyUsable(t *testing.T) {
	s := newSite(t)
	p := s.probe("alice")
	for _, folder := range []string{"OWN/home", "OWN/tmp", "work"} {
		for _, attempt := range []string{"mkdir @/d", "write @/f", "rename @/f @/d/f", "link @/d/f @/g", "remove @/g", "truncate @/d/f",
			"fchmod @/d/f", "procchmod @/d/f", "chown @/d/f", "chmod @/d/f", "touch @/d/f", "list @", "chmod @"} {
			p.can(strings.ReplaceAll(attempt, "@", folder))
		}
	}
	p.can("rename OWN/tmp/d work/moved")
	info, err := os.Stat(s.path("work/d/f"))
	must(t, err)
	if info.Mode() != 0o750 || !info.ModTime().Equal(time.Unix(7, 9)) {
		t.Errorf("the file has %v and %v", info.Mode(), info.ModTime())
	}
	p.cannot("write other/new", "write other/second", "remove gw/src/a")
	p.in.Close()
	<-p.Exited()
	if want := s.paths("other/new", "gw/src/a"); !slices.Equal(p.refused, want) {
		t.Errorf("the refused writes are %q, want %q", p.refused, want)
	}
}

func TestAWritableFolderThatHoldsTheGatewaysFiles(t *testing.T) {
	s := newSite(t)
	s.policy.Write = s.paths("gw", "gw/data", "gw/policy.json", "absent")
	s.policy.ReadOnly = append(s.policy.ReadOnly, s.path("gw/later/pins.json"))
	p := s.probe("alice")
	p.can("write gw/server.py", "chmod gw/server.py", "write gw/src/b", "list gw")
	p.cannot("write gw/policy.json", "rename gw/server.py gw/policy.json", "remove gw/policy.json", "mkdir gw/later", "write gw/data/x", "read gw/data/token", "chmod gw")
	warnings := s.policy.Warnings()
	for i, part := range []string{"only its other existing entries", "the gateway's own files", "the gateway's own files", "create it"} {
		if len(warnings) != 4 || !strings.Contains(warnings[i], part) {
			t.Fatalf("the warnings are %q", warnings)
		}
	}
}

func TestASecretBehindLinksStaysHiddenWhenItIsRotated(t *testing.T) {
	s := newSite(t)
	s.create("work/secrets/..1/token", "work/secrets/readme")
	must(t, os.Symlink("..1", s.path("work/secrets/..data")))
	must(t, os.Symlink("..data/token", s.path("work/secrets/token")))
	s.policy.Hidden = append(s.policy.Hidden, s.path("work/secrets/token"))
	p := s.probe("alice")
	p.can("write work/secrets/readme")
	p.cannot("read work/secrets/token", "read work/secrets/..1/token", "remove work/secrets/..data", "remove work/secrets/token", "rename work/secrets work/s")
	s.create("work/secrets/..2/token")
	p.cannot("read work/secrets/..2/token")
}

func TestALinkThatAProgramMadeLeadsToNothingWritable(t *testing.T) {
	s := newSite(t)
	s.policy.Write = s.paths("work", "work/out")
	s.policy.Shared = s.policy.Write
	s.probe("alice").can("symlink " + s.path("other") + " work/out")
	s.probe("alice").cannot("write other/a", "write work/out/a")
}

func TestAnotherMountOfTheDataFolderIsHiddenToo(t *testing.T) {
	table := []mount{{"1", "/", "/"}, {"2", "/", "/disk"}, {"2", "/state", "/var/lib"}, {"2", "/state/toolgate/audit", "/logs"}, {"2", "/else", "/srv"}}
	if got, want := aliases("/var/lib/toolgate", table), []string{"/var/lib/toolgate", "/disk/state/toolgate", "/logs"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExposureFindsOnlyWhatAProcessCanReach(t *testing.T) {
	s := newSite(t)
	s.create("gw/draft.toml")
	p := s.probe("alice")
	exposed := func(hidden, readOnly string) bool {
		protected := s.policy.Protected
		protected.Hidden = append(s.paths(hidden), protected.Hidden...)
		protected.ReadOnly = append(s.paths(readOnly), protected.ReadOnly...)
		return protected.Exposure().Includes(p.Process)
	}
	for files, want := range map[[2]string]bool{
		{"gw/data/new.token", "other/a"}: false, {"gw/new.token", "gw/new.json"}: false,
		{"other/new.token", "other/a"}: true, {"gw/server.py", "other/a"}: true, {"gw/data/x", "work/new/policy.json"}: true,
	} {
		if got := exposed(files[0], files[1]); got != want {
			t.Errorf("%q: got %v", files, got)
		}
	}
	must(t, os.Rename(s.path("gw/draft.toml"), s.path("gw/gateway.toml")))
	if !exposed("gw/data", "gw/policy.json") {
		t.Error("a readable file that was renamed into place went unnoticed")
	}
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	s := newSite(t)
	alice, bob := s.probe("alice"), s.probe("bob")
	for _, pid := range []int{bob.pid, bob.keeper.Process.Pid, alice.keeper.Process.Pid} {
		for _, attempt := range []string{"read /proc/%d/environ", "open /proc/%d/mem", "open /proc/%d/fd/0", "renice %d", "limit %d", "affinity %d"} {
			alice.cannot(fmt.Sprintf(attempt, pid))
		}
		if hasABI(abiScopes) {
			alice.cannot(fmt.Sprint("signal ", pid))
		}
	}
	for _, attempt := range []string{"read /proc/%d/environ", "renice %d", "limit %d", "affinity %d", "signal %d"} {
		alice.can(fmt.Sprintf(attempt, alice.pid))
	}
}

func listen(t *testing.T, network, address string) string {
	listener, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestSockets(t *testing.T) {
	s := newSite(t)
	t.Chdir(s.dir) // a socket's path is short
	tcp, abstract := listen(t, "tcp", "127.0.0.1:0"), listen(t, "unix", fmt.Sprint("@toolgate-test-", os.Getpid()))
	listen(t, "unix", "gw/data/control.sock")
	listen(t, "unix", "other/docker.sock")
	online := s.probe("alice")
	online.can("dial tcp "+tcp, "dial udp "+tcp, "dial unix other/docker.sock")
	if hasABI(abiScopes) {
		online.cannot("dial unix " + abstract)
	}
	if hasABI(abiSockets) {
		online.cannot("dial unix gw/data/control.sock")
	}
	s.policy.Network = false
	offline := s.probe("alice")
	offline.cannot("dial tcp "+tcp, "dial udp "+tcp, "listen tcp 127.0.0.1:0")
	offline.can("listen unix work/s", "dial unix work/s")
}

func TestOnlyItsOwnTerminalsAndSharedMemoryWork(t *testing.T) {
	s := newSite(t)
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer master.Close()
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	index, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	s.probe("alice").cannot(fmt.Sprint("open /dev/pts/", index), fmt.Sprint("write /dev/pts/", index))

	must(t, os.WriteFile(s.path("gw/neighbour.py"), nil, 0o644))
	must(t, os.WriteFile(s.path("gw/server.py"), []byte(`
import multiprocessing, multiprocessing.shared_memory as shm, os, neighbour
if __name__ == "__main__":
    master, slave = os.openpty()
    os.write(slave, b"typed")
    a = shm.SharedMemory(create=True, size=8)
    a.buf[0] = 7
    b = shm.SharedMemory(a.name)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(os.read(master, 5).decode(), pool.map(abs, [-1, -2]), b.buf[0], os.path.exists("/dev/shm/" + a.name))
    a.unlink()
`), 0o644))
	python := s.run("python3", "gw/server.py")
	if out, _ := io.ReadAll(python.out); string(out) != "typed [1, 2] 7 False\n" {
		t.Errorf("Python said: %s", out)
	}
}

func TestAUserReachesItsOwnFolderAndNoOther(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	for _, mode := range []os.FileMode{0o755, 0o700} {
		s := newSite(t)
		s.probe("alice").can("write OWN/home/notes")
		must(t, os.Chmod(s.path(".."), mode))
		must(t, os.Chmod(s.path("gw/data"), 0o700))
		if s.user = (&User{UID: 65534, GID: 65534}); mode == 0o700 && !canMount() {
			t.Skip("needs a mount namespace")
		}
		alice, bob := s.probe("alice"), s.probe("bob")
		alice.can("write OWN/home/notes", "write OWN/tmp/x", "chmod OWN/tmp/x", "list OWN")
		bob.cannot(fmt.Sprintf("read /proc/%d/environ", alice.pid), fmt.Sprint("signal ", bob.keeper.Process.Pid))
		if result := bob.try("read " + alice.folder + "/home/notes"); result == "<nil>" {
			t.Error("bob read alice's notes")
		}
	}
}

func canMount() bool {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	return unix.Capget(&header, &sets[0]) == nil && sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}
