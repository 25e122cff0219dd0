package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// direct posts to plain HTTP servers on the caller's goroutine. http.Client hands
// each request to two others and copies its headers, which costs more than judging
// the call does.
type direct struct {
	mu       sync.Mutex
	idle     map[string][]*directConn // by address, the longest idle first
	sweeping bool
}

type directConn struct {
	*net.TCPConn
	budget    io.LimitedReader // bounds a response's headers
	in        *bufio.Reader
	out       *bufio.Writer
	idleSince time.Time
}

// directTarget is what all the posts to one server have in common.
type directTarget struct {
	address string
	head    []byte // the request line and the headers that never change
}

// field is a header that differs between requests.
type field struct{ name, value string }

// newDirectTarget takes a request without a body. It returns nil where that needs
// more than direct does: TLS or a proxy.
func newDirectTarget(req *http.Request) *directTarget {
	proxy, err := http.ProxyFromEnvironment(req)
	var text bytes.Buffer
	if req.URL.Scheme != "http" || proxy != nil || err != nil || req.Write(&text) != nil {
		return nil
	}
	head := bytes.Replace(text.Bytes(), []byte("\r\nContent-Length: 0\r\n"), []byte("\r\n"), 1)
	return &directTarget{net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), "80")), bytes.TrimSuffix(head, []byte("\r\n"))}
}

// post takes fields that have been checked, and follows no redirect.
func (d *direct) post(ctx context.Context, to *directTarget, fields []field, message wire.Parts) (*http.Response, error) {
	c, err := d.connect(ctx, to.address)
	if err != nil {
		return nil, err
	}
	body := &directBody{pool: d, host: to.address, conn: c, unwatch: context.AfterFunc(ctx, func() { c.Close() })}
	var resp *http.Response
	if err = c.send(to.head, fields, message); err == nil {
		resp, err = c.receive()
	}
	if err != nil {
		body.Close()
		return nil, err
	}
	if body.Reader, body.reusable = resp.Body, !resp.Close; resp.Body == http.NoBody {
		body.finish(true)
	}
	resp.Body = body
	return resp, nil
}

func (c *directConn) send(head []byte, fields []field, message wire.Parts) error {
	text := append(c.out.AvailableBuffer(), head...)
	for _, f := range fields {
		text = append(append(append(append(text, f.name...), ": "...), f.value...), "\r\n"...)
	}
	text = strconv.AppendInt(append(text, "Content-Length: "...), int64(message.Len()), 10)
	_, _ = c.out.Write(append(text, "\r\n\r\n"...)) // Flush repeats the first error
	_, _ = message.WriteTo(c.out)
	return c.out.Flush()
}

func (c *directConn) receive() (*http.Response, error) {
	c.budget.N = maxResponseHeaders
	for {
		resp, err := http.ReadResponse(c.in, nil)
		if err != nil || resp.StatusCode >= http.StatusOK { // not an interim response
			c.budget.N = math.MaxInt64
			return resp, err
		}
	}
}

func (d *direct) connect(ctx context.Context, host string) (*directConn, error) {
	for c := d.takeIdle(host); c != nil; c = d.takeIdle(host) {
		if c.quiet() {
			return c, nil
		}
		c.Close()
	}
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	c := &directConn{TCPConn: conn.(*net.TCPConn), budget: io.LimitedReader{R: conn}, out: bufio.NewWriter(conn)}
	c.in = bufio.NewReader(&c.budget)
	return c, nil
}

// quiet reports whether the server has neither closed an idle connection nor sent
// anything on it, which would pass for the next call's reply.
func (c *directConn) quiet() (quiet bool) {
	raw, err := c.SyscallConn()
	if err == nil && c.in.Buffered() == 0 {
		err = raw.Control(func(fd uintptr) {
			var one [1]byte
			_, err := syscall.Read(int(fd), one[:]) // the socket does not block
			quiet = errors.Is(err, syscall.EAGAIN)
		})
	}
	return quiet && err == nil
}

func (d *direct) takeIdle(host string) *directConn {
	d.mu.Lock()
	defer d.mu.Unlock()
	idle := d.idle[host]
	if len(idle) == 0 {
		return nil
	}
	c := idle[len(idle)-1]
	d.idle[host] = slices.Delete(idle, len(idle)-1, len(idle))
	return c
}

func (d *direct) putIdle(host string, c *directConn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.idle[host]) >= maxIdlePerHost {
		c.Close()
		return
	}
	c.idleSince, d.idle[host] = time.Now(), append(d.idle[host], c)
	if !d.sweeping {
		d.sweeping = true
		time.AfterFunc(idleConnTimeout/2, d.sweep)
	}
}

// sweep runs every half timeout, so it closes what has been idle for half of one.
func (d *direct) sweep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeIdle(idleConnTimeout / 2)
	if d.sweeping = len(d.idle) > 0; d.sweeping {
		time.AfterFunc(idleConnTimeout/2, d.sweep)
	}
}

func (d *direct) closeIdle(age time.Duration) {
	for host, idle := range d.idle {
		for len(idle) > 0 && time.Since(idle[0].idleSince) >= age {
			idle[0].Close()
			idle = idle[1:]
		}
		if d.idle[host] = idle; len(idle) == 0 {
			delete(d.idle, host)
		}
	}
}

func (d *direct) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeIdle(0)
}

// directBody gives its connection back once it has been read to its end, and closes it otherwise.
type directBody struct {
	io.Reader
	pool     *direct
	host     string
	conn     *directConn
	unwatch  func() (inTime bool)
	reusable bool
	finished sync.Once
}

func (b *directBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p) // which, once it has ended, no longer touches the connection
	if err != nil {
		b.finish(err == io.EOF)
	}
	return n, err
}

func (b *directBody) Close() error {
	b.finish(false)
	return nil
}

func (b *directBody) finish(whole bool) {
	b.finished.Do(func() {
		if b.unwatch() && whole && b.reusable {
			b.pool.putIdle(b.host, b.conn)
		} else {
			b.conn.Close()
		}
	})
}
