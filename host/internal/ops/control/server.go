package control

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const (
	keyTimeout = 2 * time.Second
	ioTimeout  = time.Minute
	// maxUnproven bounds the connections that have not shown the key. The oldest makes
	// room, so that a process which can connect cannot keep the operator out.
	maxUnproven = 256
)

// Handler answers one request.
type Handler func(ctx context.Context, request []byte) (response []byte)

// Server is the gateway's end of the socket.
type Server struct {
	dataDir    string
	configPath string
	key        []byte
	handler    Handler
	ctx        context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup
	locator    io.Closer // nil where there is none
	listener   *net.UnixListener
	socket     fs.FileInfo

	mu       sync.Mutex
	unproven []net.Conn // oldest first
}

// Listen opens the socket. The caller holds the data folder against other gateways.
func Listen(dataDir, configPath string, handler Handler) (*Server, error) {
	s := &Server{dataDir: dataDir, configPath: configPath, key: []byte(rand.Text() + rand.Text()), handler: handler}
	s.ctx, s.stop = context.WithCancel(context.Background())
	if err := os.Remove(s.path(SocketFile)); err != nil && !errors.Is(err, fs.ErrNotExist) { // a killed gateway's
		return nil, err
	}
	if err := s.Repair(); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot open the control socket in %s: %w", dataDir, err)
	}
	return s, nil
}

func (s *Server) path(name string) string { return filepath.Join(s.dataDir, name) }

// Repair puts back the socket and the key if they are gone. Its calls must not overlap each other or Close.
func (s *Server) Repair() error {
	if s.locator == nil {
		s.locator = announce(s.configPath, s.dataDir)
	}
	if _, err := os.Lstat(s.path(SocketFile)); errors.Is(err, fs.ErrNotExist) {
		if err := s.bind(); err != nil {
			return err
		}
	}
	if key, _ := os.ReadFile(s.path(KeyFile)); s.ownsSocket() && !bytes.Equal(key, s.key) {
		return disk.Replace(s.path(KeyFile), s.key, 0o600)
	}
	return nil
}

// ownsSocket is false once the folder was moved away, and another gateway has taken its path.
func (s *Server) ownsSocket() bool {
	now, err := os.Lstat(s.path(SocketFile))
	return err == nil && os.SameFile(now, s.socket)
}

func (s *Server) bind() error {
	var listener *net.UnixListener
	err := atSocket(s.dataDir, func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
		return err
	})
	if err != nil {
		return err
	}
	if s.listener != nil {
		s.listener.Close()
	}
	listener.SetUnlinkOnClose(false)
	s.listener = listener
	s.running.Go(func() { acceptAll(listener, s.admit) })
	if s.socket, err = os.Lstat(s.path(SocketFile)); err != nil {
		return err
	}
	return os.Chmod(s.path(SocketFile), 0o600)
}

// acceptAll outlasts a lack of descriptors, which is when an operator most needs an answer.
func acceptAll(listener net.Listener, take func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond)
		} else {
			take(conn)
		}
	}
}

func (s *Server) admit(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unproven = append(s.unproven, conn); len(s.unproven) > maxUnproven {
		s.unproven[0].Close()
		s.unproven = slices.Delete(s.unproven, 0, 1)
	}
	s.running.Go(func() { s.serve(conn) })
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(s.ctx, func() { conn.Close() })()
	if !s.provesKey(conn) || conn.SetDeadline(time.Now().Add(ioTimeout)) != nil {
		return
	}
	if _, err := conn.Write([]byte{accepted}); err != nil {
		return
	}
	request, err := io.ReadAll(io.LimitReader(conn, maxRequestSize))
	if err != nil {
		return
	}
	response := s.handler(s.ctx, request)
	if conn.SetDeadline(time.Now().Add(ioTimeout)) == nil {
		_, _ = conn.Write(response) // the command has gone
	}
}

func (s *Server) provesKey(conn net.Conn) bool {
	key := make([]byte, keyLength)
	err := conn.SetDeadline(time.Now().Add(keyTimeout))
	if err == nil {
		_, err = io.ReadFull(conn, key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unproven = slices.DeleteFunc(s.unproven, func(other net.Conn) bool { return other == conn })
	return err == nil && subtle.ConstantTimeCompare(key, s.key) == 1
}

// Close ends the requests under way, and removes the socket and the key.
func (s *Server) Close() {
	if s.ownsSocket() {
		os.Remove(s.path(SocketFile))
		os.Remove(s.path(KeyFile))
	}
	if s.locator != nil {
		s.locator.Close()
	}
	if s.listener != nil {
		s.listener.Close()
	}
	s.stop()
	s.running.Wait()
}
