package control

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// connectTimeout outlasts the gateway's repair of a lost socket or key.
	connectTimeout = 3 * time.Second
	// answerTimeout leaves time to compile a policy's plugins.
	answerTimeout = 5 * time.Minute
)

// ErrNoAnswer is wrapped by the error for a gateway that runs, but has not taken the request.
var ErrNoAnswer = errors.New("the gateway does not answer")

// Conn is a connection on which a gateway has accepted the key.
type Conn struct{ conn *net.UnixConn }

// Listening reports whether a gateway has the socket in dataDir open, or may have.
func Listening(dataDir string) bool {
	conn, err := connect(dataDir)
	if err == nil {
		conn.Close()
	}
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ENOTDIR)
}

// Dial reaches a running gateway, and waits for it to put back a lost socket or key.
func Dial(dataDir string) (*Conn, error) {
	for deadline := time.Now().Add(connectTimeout); ; time.Sleep(10 * time.Millisecond) {
		conn, err := connect(dataDir)
		if err == nil {
			if err = prove(conn, dataDir, deadline); err == nil {
				return &Conn{conn}, nil
			}
			conn.Close()
		}
		if errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("cannot use %s: permission denied; run this as the gateway's user", dataDir)
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w on its socket in %s; if toolgate was upgraded, restart it", ErrNoAnswer, dataDir)
		}
	}
}

func connect(dataDir string) (conn *net.UnixConn, _ error) {
	err := atSocket(dataDir, func(address string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: address, Net: "unix"})
		return err
	})
	return conn, err
}

func prove(conn net.Conn, dataDir string, deadline time.Time) error {
	key, err := os.ReadFile(filepath.Join(dataDir, KeyFile))
	if err != nil {
		return err
	}
	if len(key) != keyLength {
		return fmt.Errorf("%s is damaged", KeyFile)
	}
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := conn.Write(key); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, 1))
	return err
}

// Exchange sends the connection's one request.
func (c *Conn) Exchange(request []byte) (response []byte, err error) {
	defer c.conn.Close()
	if len(request) > maxRequestSize {
		return nil, fmt.Errorf("the request is larger than %d bytes", maxRequestSize)
	}
	if err := c.conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return nil, err
	}
	_, err = c.conn.Write(request)
	if err = cmp.Or(err, c.conn.CloseWrite()); err == nil {
		response, err = io.ReadAll(c.conn)
	}
	if err != nil || len(response) == 0 {
		return nil, fmt.Errorf("the gateway did not answer, and may have done what was asked: %w", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return response, nil
}
