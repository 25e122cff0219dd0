package mcphttp

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const pong = `{"jsonrpc":"2.0","id":1,"result":{}}`

func ping(t *testing.T, c *Client, s Session) (wire.Reply, error) {
	return c.Post(t.Context(), s, &wire.Message{ID: rawjson.Value("1"), Method: wire.Ping}, InboxFunc(func(*wire.Message) {}))
}

// clientOf trusts the certificate of the server, if there is one.
func clientOf(t *testing.T, address string, trusted *x509.Certificate) *Client {
	pool := NewPool()
	t.Cleanup(pool.Close)
	if pool.roots = x509.NewCertPool(); trusted != nil {
		pool.roots.AddCert(trusted)
	}
	c, err := pool.NewClient(address, http.Header{"X-Key": {"secret"}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func serve(t *testing.T, start func(*httptest.Server), handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(server)
	t.Cleanup(server.Close)
	return server
}

var plain, secure = (*httptest.Server).Start, (*httptest.Server).StartTLS

func TestAConnectionIsUsedAgainOnlyWhileItIsClean(t *testing.T) {
	const body = "Content-Length: 41\r\n\r\n" + `{"jsonrpc":"2.0","id":1,"result":{"n":@}}`
	const ok = "HTTP/1.1 200 OK\r\n" + body
	issuer := serve(t, secure, nil)
	for name, c := range map[string]struct {
		response string
		then     func(net.Conn)
		want     string // the connection that answers each of three calls
	}{
		"clean":            {ok, nil, "111"},
		"after an interim": {"HTTP/1.1 103 Early Hints\r\n\r\n" + ok, nil, "111"},
		"closed when idle": {ok, func(c net.Conn) { c.Close() }, "123"},
		"half closed":      {ok, func(c net.Conn) { _ = c.(interface{ CloseWrite() error }).CloseWrite() }, "123"}, // over TLS, close_notify alone
		"a second reply":   {ok + ok, nil, "123"},
		"a later reply":    {ok, func(c net.Conn) { _, _ = io.WriteString(c, ok) }, "123"},
		"asked to close":   {"HTTP/1.1 200 OK\r\nConnection: close\r\n" + body, nil, "123"},
	} {
		for _, scheme := range []string{"http", "https"} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			if scheme == "https" { // TLS 1.3, with session tickets
				listener = tls.NewListener(listener, issuer.TLS)
			}
			answered := make(chan struct{}, 3)
			go func() {
				for n := 1; ; n++ {
					conn, err := listener.Accept()
					if err != nil {
						return
					}
					go answerEach(conn, strings.ReplaceAll(c.response, "@", fmt.Sprint(n)), c.then, answered)
				}
			}()
			client, got := clientOf(t, scheme+"://"+listener.Addr().String(), issuer.Certificate()), ""
			for range 3 {
				reply, err := ping(t, client, Session{})
				if err != nil {
					t.Fatal(scheme, name, err)
				}
				got += string(reply.Result.Get("n"))
				<-answered
			}
			listener.Close()
			if got != c.want {
				t.Errorf("%s, %s: answered by %s, want %s", scheme, name, got, c.want)
			}
		}
	}
}

func answerEach(conn net.Conn, response string, then func(net.Conn), answered chan<- struct{}) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; answered <- struct{}{} {
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, req.Body)
		if _, _ = io.WriteString(conn, response); then != nil {
			then(conn)
		}
	}
}

func TestOnlyWhatCannotHaveRunCountsAsNotSent(t *testing.T) {
	var calls atomic.Int32
	hangUp := func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	}
	bare, private, gone := serve(t, plain, hangUp), serve(t, secure, hangUp), serve(t, plain, hangUp)
	gone.Close()
	for want, c := range map[string]*Client{
		"unknown authority":  clientOf(t, private.URL, nil),
		"not localhost":      clientOf(t, strings.Replace(private.URL, "127.0.0.1", "localhost", 1), private.Certificate()),
		"gave HTTP response": clientOf(t, strings.Replace(bare.URL, "http", "https", 1), nil),
		"refused":            clientOf(t, gone.URL, nil),
	} {
		if _, err := ping(t, c, Session{}); !errors.As(err, new(NotSent)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a call that was not sent: %s", err, want)
		}
	}
	for _, params := range []map[string]string{{"Mcp-Param-A": "x\r\nAuthorization: y"}, {"Mcp-Param-A: x\r\nB": "y"}} {
		if _, err := ping(t, clientOf(t, bare.URL, nil), Session{Modern: true, Params: params}); !errors.As(err, new(NotSent)) {
			t.Errorf("%q: got %v, want a refusal to send", params, err)
		}
	}
	for _, server := range []*httptest.Server{bare, private} {
		if _, err := ping(t, clientOf(t, server.URL, private.Certificate()), Session{}); !errors.As(err, new(NoResponse)) || calls.Swap(0) != 1 {
			t.Errorf("%s: got %v, want one call without a response", server.URL, err)
		}
	}
}

func TestRedirectsStayWithinTheOriginAndEnd(t *testing.T) {
	other := serve(t, secure, func(http.ResponseWriter, *http.Request) { t.Error("a request left its origin") })
	server := serve(t, secure, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); r.URL.Path {
		case "/slash":
			http.Redirect(w, r, "/slash/", http.StatusTemporaryRedirect)
		case "/away":
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		case "/plain":
			http.Redirect(w, r, "http://"+r.Host+"/slash/", http.StatusPermanentRedirect)
		case "/get":
			http.Redirect(w, r, "/slash/", http.StatusSeeOther)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusPermanentRedirect)
		default:
			if r.Header.Get("X-Key") == "secret" && strings.Contains(string(body), "ping") {
				_, _ = io.WriteString(w, pong)
			}
		}
	})
	for path, want := range map[string]int{"/slash": 0, "/away": 307, "/plain": 308, "/get": 303, "/loop": 308} {
		_, err := ping(t, clientOf(t, server.URL+path, server.Certificate()), Session{})
		if refusal, refused := errors.AsType[*Refusal](err); refused && refusal.Code != want || !refused && (err != nil || want != 0) {
			t.Errorf("%s: got %v, want status %d", path, err, want)
		}
	}
}

func TestAProxyIsNotBypassed(t *testing.T) {
	server := serve(t, plain, func(http.ResponseWriter, *http.Request) { t.Error("the proxy was bypassed") })
	proxy := serve(t, plain, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, pong) })
	pool := NewPool()
	defer pool.Close()
	pool.proxied.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
	c, err := pool.NewClient(server.URL, http.Header{})
	if err == nil {
		_, err = ping(t, c, Session{})
	}
	if err != nil {
		t.Error(err)
	}
}

func TestAStreamIsResumedInTheSessionThatItOpened(t *testing.T) {
	server := serve(t, secure, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		if r.Method == http.MethodPost {
			w.Header().Set("Mcp-Session-Id", "s")
			_, _ = io.WriteString(w, "id: 7\ndata:\n\n")
		} else if r.Header.Get("Mcp-Session-Id") == "s" && r.Header.Get("Last-Event-ID") == "7" {
			_, _ = io.WriteString(w, "data: "+pong+"\n\n")
		}
	})
	c, issued := clientOf(t, server.URL, server.Certificate()), ""
	if _, err := ping(t, c, Session{Issued: func(id string) { issued = id }}); err != nil || issued != "s" {
		t.Errorf("session %q: %v", issued, err)
	}
	if _, err := ping(t, c, Session{Modern: true}); !errors.Is(err, ErrStreamEnded) {
		t.Errorf("a modern stream is not resumed, but got %v", err)
	}
}

func TestAServerThatSpeaksOnlyHTTP2IsReached(t *testing.T) {
	for _, insists := range []bool{false, true} {
		s := serve(t, func(s *httptest.Server) {
			s.EnableHTTP2, s.TLS = true, &tls.Config{VerifyConnection: func(state tls.ConnectionState) error {
				if insists && state.NegotiatedProtocol != "h2" {
					return errors.New("only h2")
				}
				return nil
			}, MaxVersion: tls.VersionTLS12}
			s.StartTLS()
		}, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"major":%d}}`, r.ProtoMajor)
		})
		c := clientOf(t, s.URL, s.Certificate())
		c.pool.proxied.TLSClientConfig = &tls.Config{RootCAs: c.pool.roots}
		if reply, err := ping(t, c, Session{}); err != nil || string(reply.Result.Get("major")) != "2" {
			t.Errorf("got %s, %v", reply.Result, err)
		}
	}
}
