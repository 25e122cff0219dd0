package operations_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func loopbackCertificate(t *testing.T) harness.Files {
	public, private, err := ed25519.GenerateKey(nil)
	assert.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	assert.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	assert.Must(t, err)
	return harness.Files{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func TestAReplacedCertificateIsServedWithoutASignal(t *testing.T) {
	t.Parallel()
	old, renewed := loopbackCertificate(t), loopbackCertificate(t)
	g := harness.Serve(t, harness.Setup{Tables: "[tls]\nmode = \"files\"\ncert_file = \"cert.pem\"\nkey_file = \"key.pem\"", Files: old})
	g.URL = "https://127.0.0.1:" + g.Port()
	serves := func(pair harness.Files) bool { return g.As("alice").Trusting(pair["cert.pem"]).Call("run", `{}`).OK() }

	g.Write(harness.Files{"cert.pem": renewed["cert.pem"]})
	harness.Eventually(t, "status shows that the key does not match", func() bool { return status(g).Reload.Error != "" })
	assert.Equal(t, "the old certificate is served", serves(old), true)

	g.Write(harness.Files{"key.pem": renewed["key.pem"]})
	harness.Eventually(t, "the new certificate is served", func() bool { return serves(renewed) })
	assert.Equal(t, "the old certificate is served", serves(old), false)

	good := g.Read("gateway.toml")
	g.Run("grant", "create", "carol", "--upstream", "sandbox").Exits(0)
	g.Write(harness.Files{"gateway.toml": good + "\n[grants.carol]\nupstream = \"sandbox\"\ntoken_file = \"carol.token\"\n"})
	g.Write(old)
	harness.Eventually(t, "the name that is taken fails the reload", func() bool { return strings.Contains(status(g).Reload.Error, "carol") })
	assert.Equal(t, "a failed reload changed the certificate", serves(old), false)

	g.Write(harness.Files{"gateway.toml": good[:strings.Index(good, "[tls]")] + strings.SplitN(good, `"key.pem"`, 2)[1]})
	harness.Eventually(t, "status asks for a restart", func() bool { return slices.Contains(status(g).Reload.NeedsRestart, "tls") })
	g.Write(renewed)
	harness.Eventually(t, "the files in force are still watched", func() bool { return serves(renewed) })
}

func TestAFailedReloadStillAsksForTheRestart(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	asks := func() bool { return slices.Contains(status(g).Reload.NeedsRestart, "names") }
	g.Write(harness.Files{"gateway.toml": "names = [\"new.test\"]\n" + g.Read("gateway.toml")})
	harness.Eventually(t, "status asks for a restart", asks)
	g.Write(harness.Files{"policy.json": "{"})
	harness.Eventually(t, "the reload fails", func() bool { return status(g).Reload.Error != "" })
	assert.Equal(t, "status asks for a restart", asks(), true)
}
