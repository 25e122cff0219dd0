package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The versions of Landlock that brought what is needed here.
const (
	abiTruncate = 3
	abiScopes   = 6
	abiSockets  = 9
)

const (
	readRights  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	writeRights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_MAKE_DIR |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM
	deviceRights = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	// fileRights are those that a rule on anything but a folder can have.
	fileRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
)

// devices are all that is open in /dev, where root could read a disk and any user their own terminals.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// commandSockets run a command outside any confinement for whoever connects.
func commandSockets() []string {
	uid := strconv.Itoa(os.Geteuid())
	return []string{
		"/run/systemd", "/run/dbus", "/run/user/" + uid + "/bus", "/run/user/" + uid + "/systemd",
		"/run/screen", "/tmp/tmux-" + uid, "/tmp/.X11-unix",
	}
}

var landlockABI = sync.OnceValues(func() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch {
	case errno != 0:
		return 0, fmt.Errorf("confinement needs Landlock, which this kernel lacks or a system call filter refuses (%w)", errno)
	case abi < abiTruncate:
		return 0, errors.New("confinement needs Linux 6.2 or later")
	case auditArch == 0:
		return 0, errors.New("confinement is not built for " + runtime.GOARCH)
	}
	return int(abi), checkSeccomp()
})

// System says what confinement lacks here, or why there is none.
func System() (lacks []string, err error) {
	abi, err := landlockABI()
	if err != nil {
		return nil, err
	}
	if abi < abiScopes {
		lacks = append(lacks, "limits on signals and abstract sockets (Linux 6.12)")
	}
	if abi < abiSockets {
		lacks = append(lacks, "limits on Unix sockets, such as the service manager's (Landlock ABI 9)")
	}
	return lacks, nil
}

// builder adds rules. Landlock can only allow, so a path is withheld by allowing
// the other entries of each folder above it.
type builder struct {
	ruleset
	*limits
	handled uint64
}

func newRuleset(p *Policy, folder string) (*ruleset, error) {
	b, err := newBuilder(p.limits())
	if err != nil {
		return nil, err
	}
	if err := b.addAll(p, folder); err != nil {
		b.file.Close()
		return nil, err
	}
	return &b.ruleset, nil
}

func newBuilder(l *limits) (*builder, error) {
	abi, err := landlockABI()
	if err != nil {
		return nil, err
	}
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: readRights | writeRights | deviceRights}
	if abi >= abiScopes {
		attributes.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	if abi >= abiSockets {
		attributes.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return &builder{ruleset{file: os.NewFile(fd, "ruleset"), granted: map[fileID]access{}}, l, attributes.Handled_access_fs}, nil
}

func (b *builder) addAll(p *Policy, folder string) error {
	var failures []error
	for _, path := range p.Write {
		if real, problem := p.place(path, b.limits); problem == nil { // Warnings has the others
			failures = append(failures, b.allow(real, read|write|connect))
		}
	}
	if folder != "" {
		failures = append(failures, b.allow(folder, read|write|connect))
	}
	for _, device := range devices {
		real, _ := resolve(device)
		failures = append(failures, b.allow(real, read|write))
	}
	b.writable = slices.DeleteFunc(b.writable, isDevice) // their modes and owners are the system's
	if b.around(sharedMemory) == 0 {
		failures = append(failures, b.allow(sharedMemory, read|connect))
	}
	// Only now, so that write can name a device or a socket.
	table := mounts()
	b.withhold("/dev", read|connect, table)
	if b.handled&unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX != 0 {
		for _, socket := range commandSockets() {
			b.withhold(socket, connect, table)
		}
	}
	if info, err := os.Stat("/dev"); err == nil {
		b.listable = append(b.listable, idOf(info))
	}
	return errors.Join(append(failures, b.allow("/", read|connect))...)
}

func isDevice(path string) bool { return beneath(path, "/dev") && !beneath(path, sharedMemory) }

// allow grants what is not withheld beneath a real path. A path that has gone,
// or that we cannot open ourselves, gets no rule.
func (b *builder) allow(path string, a access) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessAbsent(path, err)
	}
	defer unix.Close(fd)
	if now, err := os.Readlink(pathOf(fd)); err != nil || now != path {
		return err // a folder on the way has become a link
	}
	return b.allowOpen(fd, path, a)
}

func unlessAbsent(path string, err error) error {
	if slices.ContainsFunc([]error{unix.EMFILE, unix.ENFILE, unix.ENOMEM}, func(scarce error) bool { return errors.Is(err, scarce) }) {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	return nil
}

func (b *builder) allowOpen(fd int, path string, a access) error {
	var stat unix.Statx_t
	// Without syncing, so that a network mount that is down holds nothing up.
	found := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &stat) == nil
	id, kind := fileID{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, stat.Mode&unix.S_IFMT
	if a &^= b.at[path] | b.files[id]; !found || a == 0 || kind == unix.S_IFLNK {
		return nil
	}
	if kind != unix.S_IFDIR {
		return b.addRule(fd, path, id, a, fileRights)
	}
	split := a & b.below[path]
	if err := b.addRule(fd, path, id, a&^split, b.handled); err != nil || split == 0 {
		return err
	}
	if split&read != 0 {
		b.listable = append(b.listable, id)
	}
	return b.allowEntries(fd, path, split)
}

func (b *builder) allowEntries(folder int, path string, a access) error {
	for _, name := range b.entries(folder, path) {
		fd, err := unix.Openat(folder, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			err = b.allowOpen(fd, filepath.Join(path, name), a)
			unix.Close(fd)
		} else {
			err = unlessAbsent(path, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entries lists a folder. Of one that can only be searched, such as /home on some systems, it gives the names that are known.
func (b *builder) entries(folder int, path string) (names []string) {
	if file, err := os.Open(pathOf(folder)); err == nil {
		defer file.Close()
		names, _ = file.Readdirnames(-1) // the rest stays closed
		return names
	}
	for known := range b.below {
		if known != "/" && filepath.Dir(known) == path {
			names = append(names, filepath.Base(known))
		}
	}
	return names
}

func (b *builder) addRule(fd int, path string, id fileID, a access, possible uint64) error {
	rule := unix.LandlockPathBeneathAttr{Parent_fd: int32(fd)}
	for kind, rights := range map[access]uint64{read: readRights, write: writeRights, connect: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX} {
		if a&kind != 0 {
			rule.Allowed_access |= rights & possible & b.handled
		}
	}
	if rule.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, b.file.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 && errno != unix.EBADFD { // EBADFD is for the kernel's own file systems, such as that of namespaces
		return &os.PathError{Op: "landlock_add_rule", Path: path, Err: errno}
	}
	if a&^connect != 0 {
		b.granted[id] |= a
	}
	if a&write != 0 {
		b.writable = append(b.writable, path)
	}
	return nil
}

func mounts() (table []mount) {
	text, _ := os.ReadFile("/proc/self/mountinfo") // without /proc nothing can be started
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			table = append(table, mount{fields[2], unescape.Replace(fields[3]), unescape.Replace(fields[4])})
		}
	}
	return table
}
