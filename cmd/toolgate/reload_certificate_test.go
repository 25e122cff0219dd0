package main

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
)

func loopbackCertificate(t *testing.T) files {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return files{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func TestAReplacedCertificateIsServedWithoutASignal(t *testing.T) {
	t.Parallel()
	old, renewed := loopbackCertificate(t), loopbackCertificate(t)
	g := serve(t, setup{tables: "[tls]\nmode = \"files\"\ncert_file = \"cert.pem\"\nkey_file = \"key.pem\"", files: old})
	g.url = "https://127.0.0.1:" + g.port()
	serves := func(pair files) bool { return g.as("alice").trusting(pair["cert.pem"]).call("run", `{}`).ok() }

	g.write(files{"cert.pem": renewed["cert.pem"]})
	eventually(t, "status shows that the key does not match", func() bool { return g.status().Reload.Error != "" })
	equal(t, "the old certificate is served", serves(old), true)

	g.write(files{"key.pem": renewed["key.pem"]})
	eventually(t, "the new certificate is served", func() bool { return serves(renewed) })
	equal(t, "the old certificate is served", serves(old), false)

	good := g.read("gateway.toml")
	g.run("grant", "create", "carol", "--upstream", "sandbox").exits(0)
	g.write(files{"gateway.toml": good + "\n[grants.carol]\nupstream = \"sandbox\"\ntoken_file = \"carol.token\"\n"})
	g.write(old)
	eventually(t, "the name that is taken fails the reload", func() bool { return strings.Contains(g.status().Reload.Error, "carol") })
	equal(t, "a failed reload changed the certificate", serves(old), false)

	g.write(files{"gateway.toml": good[:strings.Index(good, "[tls]")] + strings.SplitN(good, `"key.pem"`, 2)[1]})
	eventually(t, "status asks for a restart", func() bool { return slices.Contains(g.status().Reload.NeedsRestart, "tls") })
	g.write(renewed)
	eventually(t, "the files in force are still watched", func() bool { return serves(renewed) })
}

func TestAFailedReloadStillAsksForTheRestart(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	asks := func() bool { return slices.Contains(g.status().Reload.NeedsRestart, "names") }
	g.write(files{"gateway.toml": "names = [\"new.test\"]\n" + g.read("gateway.toml")})
	eventually(t, "status asks for a restart", asks)
	g.write(files{"policy.json": "{"})
	eventually(t, "the reload fails", func() bool { return g.status().Reload.Error != "" })
	equal(t, "status asks for a restart", asks(), true)
}
