package main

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
)

const acmeName = "gateway.test"

// acmeGateway is a gateway whose CA is a pebble in this process.
type acmeGateway struct {
	*gateway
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
	g.gateway = prepare(t, setup{
		top: fmt.Sprintf("names = [%q]", acmeName),
		tables: fmt.Sprintf("[admin]\nlisten = '127.0.0.1:0'\n[tls]\nmode = 'acme'\nemail = 'ops@example.com'\nagree_to_terms = true\ndirectory = %q\ndirectory_root_file = 'directory.pem'\n%s",
			directory.URL+wfe.DirectoryPath, keys),
		files: files{"directory.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: directory.Certificate().Raw}))},
	})
	// Only loopback bypasses a proxy, so a request for any other CA fails the test and goes no further.
	g.env = []string{"HTTPS_PROXY=" + refusing.URL, "HTTP_PROXY=" + refusing.URL, "NO_PROXY=", "no_proxy="}
	if !overHTTP {
		g.listenOn(g.challenges)
	}
	must(t, spare.Close())
	return g
}

func (g *acmeGateway) startPebble(t *testing.T, httpPort, tlsPort int, lifetime time.Duration) *httptest.Server {
	must(t, os.Setenv("PEBBLE_VA_NOSLEEP", "1"))
	must(t, os.Setenv("PEBBLE_WFE_NONCEREJECT", "0"))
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
	must(t, err)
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
func (g *acmeGateway) public(url string) client {
	c := g.as("alice").over(&http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: g.roots}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(url, "https://"))
		},
	})
	c.url = strings.Replace(url, "127.0.0.1", acmeName, 1) + "/mcp"
	return c
}

// served is the certificate for the public name; nil if it does not verify.
func (g *acmeGateway) served() *x509.Certificate {
	conn, err := tls.Dial("tcp", "127.0.0.1:"+g.port(), &tls.Config{ServerName: acmeName, RootCAs: g.roots})
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

func (g *acmeGateway) awaitReady() {
	g.t.Helper()
	probe := g.as("alice").at("/readyz")
	eventually(g.t, "the gateway has a certificate", func() bool { return probe.get().status == http.StatusOK })
}

func TestACMECertificateServesACall(t *testing.T) {
	for challenge, overHTTP := range map[string]bool{"TLS-ALPN-01": false, "HTTP-01": true} {
		t.Run(challenge, func(t *testing.T) {
			g := prepareACME(t, overHTTP, time.Hour)
			g.run("check").exits(0)
			equal(t, "requests to the CA from check", g.requests.Load(), 0)
			g.start()
			g.awaitReady()
			equal(t, "protocol", g.public(g.url).session().call("run", `{"by":"name"}`).allowed("name").proto, "HTTP/2.0")
			g.run("call", "run", `{"by":"loopback"}`).exits(0, "loopback")
			g.forwarded(2)

			expires := g.served().NotAfter
			eventually(t, "status shows the expiry", func() bool { return strings.Contains(g.run("status").stdout, expires.Format(time.RFC3339)) })
			admin := g.public(strings.TrimSpace(g.read("data/admin-url"))).with("Authorization", "Bearer "+strings.TrimSpace(g.read("data/admin.token")))
			admin.at("/metrics").get().hasStatus(http.StatusOK, fmt.Sprint("toolgate_certificate_expiry_timestamp_seconds ", float64(expires.Unix())))
			if overHTTP {
				plain := g.as("alice")
				plain.url = "http://" + g.challenges + "/mcp"
				plain.request("ping", "{}").hasStatus(http.StatusNotFound, "ACME challenges only")
			}
			lacks(t, g.log(), "ERROR", "certmagic")
		})
	}
}

func TestACMERenewsWhileServing(t *testing.T) {
	g := prepareACME(t, false, 9*time.Second)
	g.start()
	var first *x509.Certificate
	eventually(t, "a certificate is served", func() bool { first = g.served(); return first != nil })
	eventually(t, "a later certificate is served", func() bool {
		next := g.served()
		return next != nil && next.NotAfter.After(first.NotAfter)
	})
	g.public(g.url).session().call("run", "{}").allowed()
}

func TestACMEKeepsACertificateThatItCannotRenew(t *testing.T) {
	g := prepareACME(t, false, 6*time.Second)
	g.start()
	g.awaitReady()
	g.down.Store(true)
	issued := time.Now()
	eventually(t, "renewal has failed", func() bool { return strings.Contains(g.log(), "cannot obtain a certificate") })
	g.kill()
	g.start()
	conn, err := tls.Dial("tcp", "127.0.0.1:"+g.port(), &tls.Config{ServerName: acmeName, RootCAs: g.roots, Time: func() time.Time { return issued }})
	must(t, err)
	must(t, conn.Close())
	probe := g.as("alice").at("/readyz")
	eventually(t, "it has expired", func() bool { return probe.get().status == http.StatusServiceUnavailable })
}

func TestACMEOutlastsAnAbsentCA(t *testing.T) {
	g := prepareACME(t, false, time.Hour)
	g.down.Store(true)
	g.start()
	eventually(t, "the failure is logged", func() bool { return strings.Contains(g.log(), "cannot obtain a certificate") })
	contains(t, g.log(), acmeName, "port 443", "retry_in")
	g.as("alice").at("/readyz").get().hasStatus(http.StatusServiceUnavailable, "waiting for a certificate")
	g.as("alice").session().call("run", "{}").allowed()
	g.down.Store(false)
	g.awaitReady()

	g.kill()
	g.down.Store(true)
	before := g.requests.Load()
	g.start()
	g.public(g.url).at("/readyz").get().hasStatus(http.StatusOK)
	equal(t, "requests to the CA", g.requests.Load(), before)
}

func TestACMERecoversFromAPowerCut(t *testing.T) {
	g := prepareACME(t, true, time.Hour)
	g.start()
	g.awaitReady()
	g.kill()
	for _, pattern := range []string{"certificates/*/*/*", "acme/*/users/*/*"} {
		stored, _ := filepath.Glob(g.path("data/certs/acme-v1/" + pattern))
		equal(t, pattern+" matches", len(stored) > 0, true)
		for _, file := range stored {
			must(t, os.Truncate(file, 0))
		}
	}
	g.write(files{"data/certs/acme-v1/locks/issue_cert_" + acmeName + ".lock": `{"updated":"2099-01-01T00:00:00Z"}`})
	g.start()
	g.awaitReady()
	g.public(g.url).session().call("run", "{}").allowed()
}

func TestACMECheckReadsTheDirectoryRoot(t *testing.T) {
	g := prepareACME(t, false, time.Hour)
	g.write(files{"directory.pem": "not a certificate"})
	g.run("check").exits(1, "directory_root_file holds no PEM certificate")
}
