package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
)

func TestLocalCAServesBothHTTPVersions(t *testing.T) {
	t.Parallel()
	alice := serve(t, setup{}).as("alice")
	equal(t, "protocol", alice.call("run", `{}`).allowed().proto, "HTTP/2.0")
	equal(t, "protocol", alice.http1().call("run", `{}`).allowed().proto, "HTTP/1.1")
	if _, ok := errors.AsType[*tls.CertificateVerificationError](alice.trusting("").call("run", `{}`).err); !ok {
		t.Error("a client without the CA did not refuse the certificate")
	}
}

func TestOwnCertificateIsServed(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // its certificate covers 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	g := serve(t, setup{
		tables: "[tls]\nmode = \"files\"\ncert_file = \"cert.pem\"\nkey_file = \"key.pem\"",
		files:  files{"cert.pem": certificate, "key.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))},
	})
	g.url = "https://127.0.0.1:" + g.port()
	g.as("alice").trusting(certificate).call("run", `{}`).allowed()
}

func TestTLSOffNeedsConsentBeyondLoopback(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[tls]\nmode = \"off\""})
	contains(t, g.url, "http://")
	g.run("call", "run", `{"greeting": "hello"}`).exits(0, "hello")
	g.listenOn(":8443")
	g.run("check").exits(1, "allow_plaintext")
}

func TestDoorChecksHostOriginTokenAndRoute(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{
		top:    "names = [\"gateway.test\"]\norigins = [\"https://app.test\"]",
		tables: "[upstreams.far]\nbuiltin = \"practice\"",
	})
	alice := g.as("alice").http1()
	for name, c := range map[string]struct {
		client client
		status int
	}{
		"a foreign Host":           {alice.with("Host", "other.test"), 403},
		"a foreign Origin":         {alice.with("Origin", "https://other.test"), 403},
		"an opaque Origin":         {alice.with("Origin", "null"), 403},
		"no token":                 {alice.with("Authorization", ""), 401},
		"an unknown token":         {g.withToken(strings.Repeat("a", 40)), 401},
		"another grant's upstream": {alice.at("/mcp/far"), 404},
		"another grant's session":  {alice.with("Mcp-Session-Id", g.as("bob").session().header.Get("Mcp-Session-Id")), 404},
		"a body that is not JSON":  {alice.with("Content-Type", "text/plain"), 415},
	} {
		equal(t, name, c.client.call("run", `{}`).status, c.status)
	}
	g.forwarded(0)

	for _, c := range []client{
		alice.with("Host", "gateway.test"), alice.with("Host", "localhost:"+g.port()),
		alice.with("Origin", "https://app.test"), alice.with("Origin", g.url),
		alice.at("/mcp/"), alice.at("/mcp/sandbox"), alice.at("/mcp/sandbox/"),
	} {
		c.call("run", `{}`).allowed()
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		alice.with("Authorization", "").with("Host", "other.test").at(path).get().hasStatus(http.StatusOK)
	}
}

func TestAmbiguousMessagesAreRefused(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	alice := g.as("alice")
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`
	for body, cause := range map[string]string{
		call + `{"name":"run"`:                                            "JSON",
		call + `{"name":"run","name":"secret"}}`:                          "duplicate",
		call + `{"name":"run","Name":"secret"}}`:                          "case",
		call + `{"name":"run","arguments":{"a":"` + "\xff" + `"}}}`:       "UTF-8",
		call + `{"name":"run"},"extra":1}`:                                "extra",
		"[" + call + `{"name":"run"}}]`:                                   "batch",
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"run"}}`: "id",
	} {
		alice.post(body).hasStatus(http.StatusBadRequest, cause)
	}
	g.forwarded(0)

	a := alice.post("{\"jsonrpc\":\"2.0\",\r\"id\":9007199254740993,\"method\":\"tools/call\",\"params\":{\"name\":\"run\",\"arguments\":{\r\"n\": 9007199254740995}}}")
	equal(t, "the arguments", a.allowed().text, `{"n":9007199254740995}`)
	equal(t, "the id", string(a.ID), "9007199254740993")
	lacks(t, g.upstream.calls()[0].Raw, "\r", "9007199254740993")
}

func TestSizeAndDepthBoundsLeaveTheGatewayUsable(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[bounds]\nrequest_size = \"4KiB\"\nresponse_size = \"64KiB\"\njson_depth = 16"})
	alice := g.as("alice")
	alice.call("run", `{"a":"`+strings.Repeat("x", 4096)+`"}`).hasStatus(http.StatusRequestEntityTooLarge, "request_size")
	alice.call("run", `{"a":`+strings.Repeat("[", 16)+strings.Repeat("]", 16)+`}`).hasStatus(http.StatusBadRequest, "json_depth")
	g.forwarded(0)
	alice.call("run", `{"size": 70000}`).failed("response_size")
	equal(t, "a result within the bound", len(alice.call("run", `{"size": 60000}`).allowed().text), 60000)
}

func TestRequestRateIsBoundedPerGrant(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[bounds]\nrequests_per_second = 2"})
	alice := g.as("alice")
	var last answer
	eventually(t, "a request is refused", func() bool { last = alice.request("ping", `{}`); return !last.ok() })
	equal(t, "Retry-After", last.hasStatus(http.StatusTooManyRequests, "requests_per_second").header.Get("Retry-After"), "1")
	g.as("bob").call("run", `{}`).allowed()
}

func TestRequestsInFlightAreBoundedPerGrant(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[bounds]\nin_flight = 1"})
	alice := g.as("alice")
	held := background(t, func() answer { return alice.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	equal(t, "Retry-After", alice.call("run", `{}`).hasStatus(http.StatusTooManyRequests, "in_flight").header.Get("Retry-After"), "1")
	g.as("bob").call("run", `{}`).allowed()
	g.upstream.release(t)
	held().allowed()
	eventually(t, "there is room again", func() bool { return alice.call("run", `{}`).ok() })
}

func TestStopFinishesRunningCalls(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[bounds]\ndrain_timeout = \"10m\""})
	alice := g.as("alice").session()
	stream := alice.listen()
	held := background(t, func() answer { return alice.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)

	g.signal(syscall.SIGTERM)
	eventually(t, "the gateway is no longer ready", func() bool { return alice.at("/readyz").get().status != http.StatusOK })
	g.upstream.release(t)
	held().allowed()
	equal(t, "exit status", g.wait(), 0) // the open stream does not hold it up
	stream().hasStatus(http.StatusOK)
	equal(t, "the upstream's process is left", alive(g.upstream.calls()[0].Process), false)
}
