package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"
)

// direct posts to plain HTTP servers on the caller's goroutine. http.Transport
// hands each request to two others, which costs more than judging the call does.
// TLS, proxies and other methods are left to it.
type direct struct {
	*http.Transport

	mu       sync.Mutex
	idle     map[string][]*directConn // by host, the longest idle first
	sweeping bool
}

type directConn struct {
	*net.TCPConn
	budget    io.LimitedReader // bounds a response's headers
	in        *bufio.Reader
	out       *bufio.Writer
	idleSince time.Time
}

func (d *direct) RoundTrip(req *http.Request) (*http.Response, error) {
	if proxy, err := d.Proxy(req); req.URL.Scheme != "http" || req.Method != http.MethodPost || req.URL.Port() == "" || proxy != nil || err != nil {
		return d.Transport.RoundTrip(req)
	}
	c, err := d.connect(req.Context(), req.URL.Host)
	if err != nil {
		return nil, err
	}
	body := &directBody{pool: d, host: req.URL.Host, conn: c, unwatch: context.AfterFunc(req.Context(), func() { c.Close() })}
	resp, err := c.exchange(req, d.MaxResponseHeaderBytes)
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

func (c *directConn) exchange(req *http.Request, maxHeaderSize int64) (*http.Response, error) {
	if err := errors.Join(req.Write(c.out), c.out.Flush()); err != nil {
		return nil, err
	}
	c.budget.N = maxHeaderSize
	for {
		resp, err := http.ReadResponse(c.in, req)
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
	conn, err := d.DialContext(ctx, "tcp", host)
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
	if len(d.idle[host]) >= d.MaxIdleConnsPerHost {
		c.Close()
		return
	}
	c.idleSince, d.idle[host] = time.Now(), append(d.idle[host], c)
	if !d.sweeping {
		d.sweeping = true
		time.AfterFunc(d.IdleConnTimeout/2, d.sweep)
	}
}

// sweep runs every half timeout, so it closes what has been idle for half of one.
func (d *direct) sweep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closeIdle(d.IdleConnTimeout / 2)
	if d.sweeping = len(d.idle) > 0; d.sweeping {
		time.AfterFunc(d.IdleConnTimeout/2, d.sweep)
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

func (d *direct) CloseIdleConnections() {
	d.Transport.CloseIdleConnections()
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
