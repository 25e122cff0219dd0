package mcphttp

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxIdlePerHost     = 256
	maxResponseHeaders = 1 << 20
	// A reply that waits for room still fills its HTTP/2 window, which Go would make 4 MiB.
	receiveWindow = 256 << 10
	// Shorter than Node's and uvicorn's 5 s: a call that meets a connection as
	// the server closes it cannot be told from one that ran, and is not retried.
	idleTimeout = 4 * time.Second
)

// Pool speaks HTTP/1.1, with or without TLS, on the caller's goroutine. http.Transport
// hands each request to two others, which costs more than judging the call does.
type Pool struct {
	roots   *x509.CertPool  // nil for the system's
	proxied *http.Transport // which knows HTTP/2 and every kind of proxy

	mu   sync.Mutex
	idle map[origin][]*conn // the longest idle first
}

// origin has the scheme too, so that a plain connection never carries what needs TLS.
type origin struct{ scheme, address string }

// NewPool makes a pool that heeds the environment's proxies.
func NewPool() *Pool {
	proxied := http.DefaultTransport.(*http.Transport).Clone()
	proxied.MaxIdleConns, proxied.MaxIdleConnsPerHost, proxied.IdleConnTimeout = 1024, maxIdlePerHost, idleTimeout
	proxied.DisableCompression, proxied.MaxResponseHeaderBytes = true, maxResponseHeaders
	proxied.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: receiveWindow}
	return &Pool{proxied: proxied, idle: map[origin][]*conn{}}
}

// NewClient makes a client that follows redirects within the server's origin. The header must be valid.
func (p *Pool) NewClient(rawURL string, header http.Header) (*Client, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	if u.Host, err = httpguts.PunycodeHostPort(u.Host); err != nil {
		return nil, err
	}
	c := &Client{URL: u, Header: header, Transport: p.proxied, maxRedirects: 3}
	if proxy, err := p.proxied.Proxy(&http.Request{URL: u}); proxy == nil && err == nil {
		port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
		c.pool, c.address = p, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	}
	return c, nil
}

func (p *Pool) roundTrip(ctx context.Context, client *Client, r request) (*http.Response, error) {
	c, err := p.connect(ctx, origin{client.URL.Scheme, client.address})
	if err != nil {
		return nil, NotSent{err}
	}
	b := &body{pool: p, conn: c, unwatch: context.AfterFunc(ctx, c.close)}
	sendErr := c.send(client.Header, r)
	resp, err := c.receive() // a server may refuse a large request, and hang up, before it has read it
	if err != nil {
		b.Close()
		return nil, NoResponse{cmp.Or(sendErr, err)}
	}
	if b.Reader, b.reusable = resp.Body, sendErr == nil && !resp.Close; resp.Body == http.NoBody {
		b.finish(true)
	}
	resp.Body = b
	return resp, nil
}

func (p *Pool) connect(ctx context.Context, to origin) (*conn, error) {
	for c := p.takeIdle(to); c != nil; c = p.takeIdle(to) {
		if c.quiet() {
			return c, nil
		}
		c.close()
	}
	return dial(ctx, to, p.roots)
}

func (p *Pool) takeIdle(to origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[to]
	if len(idle) == 0 {
		return nil
	}
	c := idle[len(idle)-1]
	p.idle[to] = slices.Delete(idle, len(idle)-1, len(idle))
	return c
}

func (p *Pool) putIdle(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[c.origin]
	if len(idle) >= maxIdlePerHost {
		c.close()
		return
	}
	p.idle[c.origin] = append(idle, c)
	if c.expiry == nil {
		c.expiry = time.AfterFunc(idleTimeout, func() { p.expire(c) })
	}
	c.expiry.Reset(idleTimeout)
}

// expire closes a connection unless it is in use.
func (p *Pool) expire(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := slices.Index(p.idle[c.origin], c); at >= 0 {
		p.idle[c.origin] = slices.Delete(p.idle[c.origin], at, at+1)
		c.close()
	}
}

// Close closes the idle connections.
func (p *Pool) Close() {
	p.proxied.CloseIdleConnections()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range slices.Concat(slices.Collect(maps.Values(p.idle))...) {
		c.close()
	}
	clear(p.idle)
}

// body gives its connection back once it has been read to its end, and closes it otherwise.
type body struct {
	io.Reader
	pool     *Pool
	conn     *conn
	unwatch  func() (inTime bool)
	reusable bool
	finished sync.Once
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p) // which, once it has ended, no longer touches the connection
	if err != nil {
		b.finish(err == io.EOF)
	}
	return n, err
}

func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) finish(whole bool) {
	b.finished.Do(func() {
		if b.unwatch() && whole && b.reusable {
			b.pool.putIdle(b.conn)
		} else {
			b.conn.close()
		}
	})
}
