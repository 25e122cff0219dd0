package access_test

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

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestLocalCAServesBothHTTPVersions(t *testing.T) {
	t.Parallel()
	alice := harness.Serve(t, harness.Setup{}).As("alice")
	assert.Equal(t, "protocol", alice.Call("run", `{}`).Allowed().Proto, "HTTP/2.0")
	assert.Equal(t, "protocol", alice.HTTP1().Call("run", `{}`).Allowed().Proto, "HTTP/1.1")
	if _, ok := errors.AsType[*tls.CertificateVerificationError](alice.Trusting("").Call("run", `{}`).Err); !ok {
		t.Error("a client without the CA did not refuse the certificate")
	}
}

func TestOwnCertificateIsServed(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // its certificate covers 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	assert.Must(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	g := harness.Serve(t, harness.Setup{
		Tables: "[tls]\nmode = \"files\"\ncert_file = \"cert.pem\"\nkey_file = \"key.pem\"",
		Files:  harness.Files{"cert.pem": certificate, "key.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))},
	})
	g.URL = "https://127.0.0.1:" + g.Port()
	g.As("alice").Trusting(certificate).Call("run", `{}`).Allowed()
}

func TestTLSOffNeedsConsentBeyondLoopback(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[tls]\nmode = \"off\""})
	assert.Contains(t, g.URL, "http://")
	g.Run("call", "run", `{"greeting": "hello"}`).Exits(0, "hello")
	g.ListenOn(":8443")
	g.Run("check").Exits(1, "allow_plaintext")
}

func TestDoorChecksHostOriginTokenAndRoute(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{
		Top:    "names = [\"gateway.test\"]\norigins = [\"https://app.test\"]",
		Tables: "[upstreams.far]\nbuiltin = \"practice\"",
	})
	alice := g.As("alice").HTTP1()
	for name, c := range map[string]struct {
		client harness.Client
		status int
	}{
		"a foreign Host":           {alice.With("Host", "other.test"), 403},
		"a foreign Origin":         {alice.With("Origin", "https://other.test"), 403},
		"an opaque Origin":         {alice.With("Origin", "null"), 403},
		"no token":                 {alice.With("Authorization", ""), 401},
		"an unknown token":         {g.WithToken(strings.Repeat("a", 40)), 401},
		"another grant's upstream": {alice.At("/mcp/far"), 404},
		"another grant's session":  {alice.With("Mcp-Session-Id", g.As("bob").Session().Header.Get("Mcp-Session-Id")), 404},
		"a body that is not JSON":  {alice.With("Content-Type", "text/plain"), 415},
	} {
		assert.Equal(t, name, c.client.Call("run", `{}`).Status, c.status)
	}
	g.Forwarded(0)

	for _, c := range []harness.Client{
		alice.With("Host", "gateway.test"), alice.With("Host", "localhost:"+g.Port()),
		alice.With("Origin", "https://app.test"), alice.With("Origin", g.URL),
		alice.At("/mcp/"), alice.At("/mcp/sandbox"), alice.At("/mcp/sandbox/"),
	} {
		c.Call("run", `{}`).Allowed()
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		alice.With("Authorization", "").With("Host", "other.test").At(path).Get().HasStatus(http.StatusOK)
	}
}

func TestAmbiguousMessagesAreRefused(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	alice := g.As("alice")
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
		alice.Post(body).HasStatus(http.StatusBadRequest, cause)
	}
	g.Forwarded(0)

	a := alice.Post("{\"jsonrpc\":\"2.0\",\r\"id\":9007199254740993,\"method\":\"tools/call\",\"params\":{\"name\":\"run\",\"arguments\":{\r\"n\": 9007199254740995}}}")
	assert.Equal(t, "the arguments", a.Allowed().Text, `{"n":9007199254740995}`)
	assert.Equal(t, "the id", string(a.ID), "9007199254740993")
	assert.Lacks(t, g.Upstream.Calls()[0].Raw, "\r", "9007199254740993")
}

func TestSizeAndDepthBoundsLeaveTheGatewayUsable(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[bounds]\nrequest_size = \"4KiB\"\nresponse_size = \"64KiB\"\njson_depth = 16"})
	alice := g.As("alice")
	alice.Call("run", `{"a":"`+strings.Repeat("x", 4096)+`"}`).HasStatus(http.StatusRequestEntityTooLarge, "request_size")
	alice.Call("run", `{"a":`+strings.Repeat("[", 16)+strings.Repeat("]", 16)+`}`).HasStatus(http.StatusBadRequest, "json_depth")
	g.Forwarded(0)
	alice.Call("run", `{"size": 70000}`).Failed("response_size")
	assert.Equal(t, "a result within the bound", len(alice.Call("run", `{"size": 60000}`).Allowed().Text), 60000)
}

func TestRequestRateIsBoundedPerGrant(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[bounds]\nrequests_per_second = 2"})
	alice := g.As("alice")
	var last harness.Answer
	harness.Eventually(t, "a request is refused", func() bool { last = alice.Request("ping", `{}`); return !last.OK() })
	assert.Equal(t, "Retry-After", last.HasStatus(http.StatusTooManyRequests, "requests_per_second").Header.Get("Retry-After"), "1")
	g.As("bob").Call("run", `{}`).Allowed()
}

func TestRequestsInFlightAreBoundedPerGrant(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[bounds]\nin_flight = 1"})
	alice := g.As("alice")
	held := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)
	assert.Equal(t, "Retry-After", alice.Call("run", `{}`).HasStatus(http.StatusTooManyRequests, "in_flight").Header.Get("Retry-After"), "1")
	g.As("bob").Call("run", `{}`).Allowed()
	g.Upstream.Release(t)
	held().Allowed()
	harness.Eventually(t, "there is room again", func() bool { return alice.Call("run", `{}`).OK() })
}

func TestStopFinishesRunningCalls(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[bounds]\ndrain_timeout = \"10m\""})
	alice := g.As("alice").Session()
	stream := alice.Listen()
	held := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold": true}`) })
	g.Upstream.AwaitCalls(t, 1)

	g.Signal(syscall.SIGTERM)
	harness.Eventually(t, "the gateway is no longer ready", func() bool { return alice.At("/readyz").Get().Status != http.StatusOK })
	g.Upstream.Release(t)
	held().Allowed()
	assert.Equal(t, "exit status", g.Wait(), 0) // the open stream does not hold it up
	stream().HasStatus(http.StatusOK)
	assert.Equal(t, "the upstream's process is left", harness.Alive(g.Upstream.Calls()[0].Process), false)
}
