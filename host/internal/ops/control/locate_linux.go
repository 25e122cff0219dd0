package control

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// locatorAddress is an abstract socket, which lasts exactly as long as its gateway and needs no file.
func locatorAddress(configPath string) string {
	folder, _ := filepath.Abs(filepath.Dir(configPath))
	if real, err := filepath.EvalSymlinks(folder); err == nil {
		folder = real
	}
	return fmt.Sprintf("@toolgate/%x", sha256.Sum256([]byte(filepath.Join(folder, filepath.Base(configPath)))))
}

// announce tells commands where the data folder is, for when the configuration no
// longer does. It gives no right to command: that takes the key.
func announce(configPath, dataDir string) io.Closer {
	listener, err := net.Listen("unix", locatorAddress(configPath))
	if err != nil {
		return nil // another gateway started from the same path
	}
	go acceptAll(listener, func(conn net.Conn) {
		defer conn.Close()
		if user, err := peerUser(conn); err == nil && (user == 0 || user == os.Geteuid()) {
			_, _ = io.WriteString(conn, dataDir) // it fits the socket's buffer
		}
	})
	return listener
}

// Locate is the data folder of the gateway that was started from configPath, or "".
// Anyone can take such an address, so another user's answer counts only if anyUser is set.
func Locate(configPath string, anyUser bool) string {
	conn, err := net.DialTimeout("unix", locatorAddress(configPath), time.Second)
	if err != nil {
		return ""
	}
	defer conn.Close()
	user, err := peerUser(conn)
	if err != nil || user != os.Geteuid() && !anyUser || conn.SetDeadline(time.Now().Add(connectTimeout)) != nil {
		return ""
	}
	dataDir, _ := io.ReadAll(io.LimitReader(conn, unix.PathMax)) // a part of one leads to no socket
	return string(dataDir)
}

func peerUser(conn net.Conn) (int, error) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = cmp.Or(failed, err); err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

// shortAlias writes nothing, so it works on a full disk.
func shortAlias(folder string) (alias string, release func(), _ error) {
	open, err := os.Open(folder)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d", open.Fd()), func() { open.Close() }, nil
}
