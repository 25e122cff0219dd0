package access_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/letsencrypt/pebble/v2/ca"
	"github.com/letsencrypt/pebble/v2/db"
	"github.com/letsencrypt/pebble/v2/va"
	"github.com/letsencrypt/pebble/v2/wfe"
	"github.com/miekg/dns"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const acmeName = "gateway.test"

// acmeGateway is a gateway whose CA is a pebble in this process.
type acmeGateway struct {
	*harness.Gateway
	roots      *x509.CertPool // pebble's
	challenges string         // the address at which pebble validates
	down       atomic.Bool    // pebble drops every request
	requests   atomic.Int64
}

// prepareACME lets only the challenge type that overHTTP chooses succeed.
func prepareACME(t *testing.T, overHTTP bool, lifetime time.Duration) *acmeGateway {
	t.Parallel()
	g := &acmeGateway{roots: x509.NewCertPool()}
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a request went astray: %s %s", r.Method, r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(refusing.Close)
	spare := acmeListener(t)
	g.challenges = spare.Addr().String()
	keys, httpPort, tlsPort := "", refusing.Listener.Addr().(*net.TCPAddr).Port, spare.Addr().(*net.TCPAddr).Port
	if overHTTP {
		keys, httpPort, tlsPort = fmt.Sprintf("http_listen = %q", g.challenges), tlsPort, httpPort
	}
	directory := g.startPebble(t, httpPort, tlsPort, lifetime)
	g.Gateway = harness.Prepare(t, harness.Setup{
		Top: fmt.Sprintf("names = [%q]", acmeName),
		Tables: fmt.Sprintf("[admin]\nlisten = '127.0.0.1:0'\n[tls]\nmode = 'acme'\nemail = 'ops@example.com'\nagree_to_terms = true\ndirectory = %q\ndirectory_root_file = 'directory.pem'\n%s",
			directory.URL+wfe.DirectoryPath, keys),
		Files: harness.Files{"directory.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: directory.Certificate().Raw}))},
	})
	// Only loopback bypasses a proxy, so a request for any other CA fails the test and goes no further.
	g.Env = []string{"HTTPS_PROXY=" + refusing.URL, "HTTP_PROXY=" + refusing.URL, "NO_PROXY=", "no_proxy="}
	if !overHTTP {
		g.ListenOn(g.challenges)
	}
	assert.Must(t, spare.Close())
	return g
}

func (g *acmeGateway) startPebble(t *testing.T, httpPort, tlsPort int, lifetime time.Duration) *httptest.Server {
	assert.Must(t, os.Setenv("PEBBLE_VA_NOSLEEP", "1"))
	assert.Must(t, os.Setenv("PEBBLE_WFE_NONCEREJECT", "0"))
	quiet, store := log.New(io.Discard, "", 0), db.NewMemoryStore()
	authority := ca.New(quiet, store, "", "ecdsa", 0, 1, map[string]ca.Profile{"default": {ValidityPeriod: uint64(lifetime.Seconds())}})
	g.roots.AddCert(authority.GetRootCert(0).Cert)
	front := wfe.New(quiet, store, va.New(quiet, httpPort, tlsPort, false, loopbackResolver(t), store), authority, []string{"pebble.test"}, false, false, 0, 0)
	handler := front.Handler()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.requests.Add(1); g.down.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

func acmeListener(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// loopbackResolver is the address of a DNS server for which every name is 127.0.0.1.
func loopbackResolver(t *testing.T) string {
	server := &dns.Server{Listener: acmeListener(t), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if q := query.Question[0]; q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: net.IPv4(127, 0, 0, 1)}}
		}
		_ = w.WriteMsg(reply) // pebble reports a lost reply
	})}
	go func() { _ = server.ActivateAndServe() }() // ends with its listener
	return server.Listener.Addr().String()
}

// public is alice at a listener of the gateway, by its public name, trusting only pebble.
func (g *acmeGateway) public(url string) harness.Client {
	c := g.As("alice").Over(&http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: g.roots}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(url, "https://"))
		},
	})
	c.URL = strings.Replace(url, "127.0.0.1", acmeName, 1) + "/mcp"
	return c
}

// served is the certificate for the public name; nil if it does not verify.
func (g *acmeGateway) served() *x509.Certificate {
	conn, err := tls.Dial("tcp", "127.0.0.1:"+g.Port(), &tls.Config{ServerName: acmeName, RootCAs: g.roots})
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

func (g *acmeGateway) awaitReady() {
	g.T.Helper()
	probe := g.As("alice").At("/readyz")
	harness.Eventually(g.T, "the gateway has a certificate", func() bool { return probe.Get().Status == http.StatusOK })
}

func TestACMECertificateServesACall(t *testing.T) {
	for challenge, overHTTP := range map[string]bool{"TLS-ALPN-01": false, "HTTP-01": true} {
		t.Run(challenge, func(t *testing.T) {
			g := prepareACME(t, overHTTP, time.Hour)
			g.Run("check").Exits(0)
			assert.Equal(t, "requests to the CA from check", g.requests.Load(), 0)
			g.Start()
			g.awaitReady()
			assert.Equal(t, "protocol", g.public(g.URL).Session().Call("run", `{"by":"name"}`).Allowed("name").Proto, "HTTP/2.0")
			g.Run("call", "run", `{"by":"loopback"}`).Exits(0, "loopback")
			g.Forwarded(2)

			expires := g.served().NotAfter
			harness.Eventually(t, "status shows the expiry", func() bool { return strings.Contains(g.Run("status").Stdout, expires.Format(time.RFC3339)) })
			admin := g.public(strings.TrimSpace(g.Read("data/admin-url"))).With("Authorization", "Bearer "+strings.TrimSpace(g.Read("data/admin.token")))
			admin.At("/metrics").Get().HasStatus(http.StatusOK, fmt.Sprint("toolgate_certificate_expiry_timestamp_seconds ", float64(expires.Unix())))
			if overHTTP {
				plain := g.As("alice")
				plain.URL = "http://" + g.challenges + "/mcp"
				plain.Request("ping", "{}").HasStatus(http.StatusNotFound, "ACME challenges only")
			}
			assert.Lacks(t, g.Log(), "ERROR", "certmagic")
		})
	}
}

func TestACMERenewsWhileServing(t *testing.T) {
	g := prepareACME(t, false, 9*time.Second)
	g.Start()
	var first *x509.Certificate
	harness.Eventually(t, "a certificate is served", func() bool { first = g.served(); return first != nil })
	harness.Eventually(t, "a later certificate is served", func() bool {
		next := g.served()
		return next != nil && next.NotAfter.After(first.NotAfter)
	})
	g.public(g.URL).Session().Call("run", "{}").Allowed()
}

func TestACMEKeepsACertificateThatItCannotRenew(t *testing.T) {
	g := prepareACME(t, false, 6*time.Second)
	g.Start()
	g.awaitReady()
	g.down.Store(true)
	issued := time.Now()
	harness.Eventually(t, "renewal has failed", func() bool { return strings.Contains(g.Log(), "cannot obtain a certificate") })
	g.Kill()
	g.Start()
	conn, err := tls.Dial("tcp", "127.0.0.1:"+g.Port(), &tls.Config{ServerName: acmeName, RootCAs: g.roots, Time: func() time.Time { return issued }})
	assert.Must(t, err)
	assert.Must(t, conn.Close())
	probe := g.As("alice").At("/readyz")
	harness.Eventually(t, "it has expired", func() bool { return probe.Get().Status == http.StatusServiceUnavailable })
}

func TestACMEOutlastsAnAbsentCA(t *testing.T) {
	g := prepareACME(t, false, time.Hour)
	g.down.Store(true)
	g.Start()
	harness.Eventually(t, "the failure is logged", func() bool { return strings.Contains(g.Log(), "cannot obtain a certificate") })
	assert.Contains(t, g.Log(), acmeName, "port 443", "retry_in")
	g.As("alice").At("/readyz").Get().HasStatus(http.StatusServiceUnavailable, "waiting for a certificate")
	g.As("alice").Session().Call("run", "{}").Allowed()
	g.down.Store(false)
	g.awaitReady()

	g.Kill()
	g.down.Store(true)
	before := g.requests.Load()
	g.Start()
	g.public(g.URL).At("/readyz").Get().HasStatus(http.StatusOK)
	assert.Equal(t, "requests to the CA", g.requests.Load(), before)
}

func TestACMERecoversFromAPowerCut(t *testing.T) {
	g := prepareACME(t, true, time.Hour)
	g.Start()
	g.awaitReady()
	g.Kill()
	for _, pattern := range []string{"certificates/*/*/*", "acme/*/users/*/*"} {
		stored, _ := filepath.Glob(g.Path("data/certs/acme-v1/" + pattern))
		assert.Equal(t, pattern+" matches", len(stored) > 0, true)
		for _, file := range stored {
			assert.Must(t, os.Truncate(file, 0))
		}
	}
	g.Write(harness.Files{"data/certs/acme-v1/locks/issue_cert_" + acmeName + ".lock": `{"updated":"2099-01-01T00:00:00Z"}`})
	g.Start()
	g.awaitReady()
	g.public(g.URL).Session().Call("run", "{}").Allowed()
}

func TestACMECheckReadsTheDirectoryRoot(t *testing.T) {
	g := prepareACME(t, false, time.Hour)
	g.Write(harness.Files{"directory.pem": "not a certificate"})
	g.Run("check").Exits(1, "directory_root_file holds no PEM certificate")
}
