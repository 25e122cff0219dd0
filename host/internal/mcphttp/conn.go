package mcphttp

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	dialTimeout      = 30 * time.Second
	handshakeTimeout = 10 * time.Second
)

// conn is an HTTP/1.1 connection, for one request at a time.
type conn struct {
	origin origin
	socket socket
	close  func()           // closes the socket, since closing TLS may block
	budget io.LimitedReader // bounds a response's headers
	in     *bufio.Reader
	out    *bufio.Writer
	expiry *time.Timer // nil until it is first idle
}

func dial(ctx context.Context, to origin, roots *x509.CertPool) (*conn, error) {
	tcp, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, err
	}
	c := &conn{origin: to, socket: socket{Conn: tcp}, close: func() { tcp.Close() }}
	var stream net.Conn = &c.socket
	if c.socket.raw, err = tcp.(*net.TCPConn).SyscallConn(); err == nil && to.scheme != "http" {
		stream, err = startTLS(ctx, stream, to.address, roots)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	c.budget.R, c.in, c.out = stream, bufio.NewReader(&c.budget), bufio.NewWriter(stream)
	return c, nil
}

var errNoHTTP1 = errors.New("the server does not agree to HTTP/1.1")

func startTLS(ctx context.Context, plain net.Conn, address string, roots *x509.CertPool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	secure := tls.Client(plain, &tls.Config{ServerName: host, RootCAs: roots, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12})
	err := secure.HandshakeContext(ctx)
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(record.RecordHeader[:]) == "HTTP/" {
		err = http.ErrSchemeMismatch
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("TLS handshake timeout")
	} else if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" || err == nil && secure.ConnectionState().NegotiatedProtocol == "" {
		err = errNoHTTP1
	}
	return secure, err
}

// send takes headers that have been checked.
func (c *conn) send(header http.Header, r request) error {
	text := appendAll(c.out.AvailableBuffer(), r.method, " ", r.url.RequestURI(), " HTTP/1.1\r\nHost: ", r.url.Host, "\r\n")
	for name, values := range header {
		text = appendAll(text, name, ": ", values[0], "\r\n")
	}
	for _, f := range r.fields {
		text = appendAll(text, f.name, ": ", f.value, "\r\n")
	}
	if size := r.body.Len(); size > 0 {
		text = append(strconv.AppendInt(append(text, "Content-Length: "...), int64(size), 10), "\r\n"...)
	}
	_, _ = c.out.Write(append(text, "\r\n"...)) // Flush repeats the first error
	_, _ = r.body.WriteTo(c.out)
	return c.out.Flush()
}

func appendAll(text []byte, parts ...string) []byte {
	for _, part := range parts {
		text = append(text, part...)
	}
	return text
}

func (c *conn) receive() (*http.Response, error) {
	c.budget.N = maxResponseHeaders
	for {
		resp, err := http.ReadResponse(c.in, nil)
		if err != nil || resp.StatusCode >= http.StatusOK { // not an interim response
			c.budget.N = math.MaxInt64
			return resp, err
		}
	}
}

// quiet reports whether the server has neither closed an idle connection nor sent anything
// on it, which would pass for the next call's reply. It reads through TLS, which
// may hold bytes of its own, takes in session tickets, and reports close_notify.
func (c *conn) quiet() bool {
	c.socket.polling = true
	_, err := c.in.Peek(1)
	c.socket.polling = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// socket can be read without waiting. A deadline cannot do that: one that has passed keeps Go from reading at all.
type socket struct {
	net.Conn
	raw     syscall.RawConn
	polling bool
}

func (s *socket) Read(p []byte) (int, error) {
	if s.polling && s.empty() {
		return 0, os.ErrDeadlineExceeded // the one error that a TLS connection survives
	}
	return s.Conn.Read(p)
}

// empty reports whether a read would wait.
func (s *socket) empty() (empty bool) {
	err := s.raw.Control(func(fd uintptr) {
		var one [1]byte
		_, _, err := syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK) // the socket does not block
		empty = errors.Is(err, syscall.EAGAIN)
	})
	return empty && err == nil
}
