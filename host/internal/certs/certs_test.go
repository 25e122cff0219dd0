package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(path string, data []byte) { must(0, os.WriteFile(path, data, 0o600)) }

func local(t *testing.T, names ...string) *config.Config {
	return &config.Config{DataDir: filepath.Join(t.TempDir(), "data"), Names: names, TLS: config.TLS{Mode: config.TLSLocal}}
}

func open(t *testing.T, cfg *config.Config) *Manager {
	m := must(Open(cfg, slog.New(slog.NewTextHandler(t.Output(), nil)), time.Now))
	t.Cleanup(m.Close)
	return m
}

func roots(cfg *config.Config) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(must(os.ReadFile(cfg.CAFile())))
	return pool
}

// verifies shakes hands over loopback, as a client that expects name.
func verifies(t *testing.T, m *Manager, name string, roots *x509.CertPool) bool {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = tls.Server(conn, m.TLSConfig()).Handshake()
			conn.Close()
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{ServerName: name, RootCAs: roots, NextProtos: []string{"h2"}})
	if err != nil {
		t.Log(err)
		return false
	}
	defer conn.Close()
	return conn.ConnectionState().NegotiatedProtocol == "h2"
}

func TestLocalCAOutlivesRestartsAndNewNames(t *testing.T) {
	cfg := local(t, "a.example", "192.0.2.1")
	m := open(t, cfg)
	trusted := roots(cfg)
	for name, want := range map[string]bool{"localhost": true, "127.0.0.1": true, "::1": true, "a.example": true, "192.0.2.1": true, "b.example": false} {
		if verifies(t, m, name, trusted) != want {
			t.Errorf("%s verifies: %v", name, !want)
		}
	}
	if mode := must(os.Stat(filepath.Join(cfg.DataDir, "ca.key"))).Mode(); mode != 0o600 {
		t.Errorf("the key's mode is %v", mode)
	}
	cfg.Names = []string{"b.example"}
	if !verifies(t, open(t, cfg), "b.example", trusted) {
		t.Error("a new name is not served under the old root")
	}
	must(0, os.Remove(filepath.Join(cfg.DataDir, "ca.key")))
	if !verifies(t, open(t, cfg), "b.example", roots(cfg)) {
		t.Error("a leaf of the old root is served")
	}
	write(filepath.Join(cfg.DataDir, "ca.key"), []byte("toolgate local CA, format 2\n"))
	if _, err := Open(cfg, slog.Default(), time.Now); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestLocalCertificatesFollowTheClock(t *testing.T) {
	today := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	past, future := time.Unix(0, 0), today.AddDate(73, 0, 0)
	for _, now := range []time.Time{past, today, future} {
		cfg := local(t, "a.example")
		start := func() *Manager { return must(Open(cfg, slog.Default(), func() time.Time { return now })) }
		running, first := start(), now
		trusted := roots(cfg)
		for _, now = range []time.Time{now, today, future, today, past, today, today.Add(-2 * time.Hour), today.Add(leafLifetime - 3*time.Hour)} {
			for _, m := range []*Manager{running, start()} {
				leaf := must(m.local.certificate()).Leaf
				if _, err := leaf.Verify(x509.VerifyOptions{DNSName: "a.example", Roots: trusted, CurrentTime: now}); err != nil {
					t.Errorf("first started at %v, now %v: %v", first, now, err)
				}
				if left := m.Expires().Sub(now); left < leafLifetime/3 || must(m.local.certificate()).Leaf != leaf {
					t.Errorf("at %v the leaf has %v left, or was issued twice", now, left)
				}
			}
		}
	}
}

func TestDamagedFilesAreReplaced(t *testing.T) {
	for _, keep := range []int{0, 10, 100, 400} {
		cfg := local(t)
		open(t, cfg)
		trusted, key := roots(cfg), filepath.Join(cfg.DataDir, "ca.key")
		must(0, os.Truncate(cfg.CAFile(), int64(keep)))
		if !verifies(t, open(t, cfg), "localhost", trusted) || !roots(cfg).Equal(trusted) {
			t.Errorf("a ca.pem of %d bytes was not restored", keep)
		}
		must(0, os.Truncate(key, int64(keep)))
		if !verifies(t, open(t, cfg), "localhost", roots(cfg)) || len(must(os.ReadFile(key+".damaged"))) != keep {
			t.Errorf("a ca.key of %d bytes was not set aside and replaced", keep)
		}
	}
}

func TestACMEHasNoDirectoryOfItsOwn(t *testing.T) {
	cfg := local(t, "a.example")
	cfg.TLS = config.TLS{Mode: config.TLSACME, ACME: config.ACME{Email: "ops@a.example"}}
	if _, err := Open(cfg, slog.Default(), time.Now); err == nil || !strings.Contains(err.Error(), "needs a directory") {
		t.Errorf("got %v", err)
	}
}

// issueFiles writes cfg's files, for one name, and returns the root to trust.
func issueFiles(cfg *config.Config, name string, lifetime time.Duration) *x509.CertPool {
	text := must(newRoot())
	root := must(tls.X509KeyPair(text, text))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := &x509.Certificate{DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(lifetime)}
	write(cfg.TLS.CertFile, append([]byte("\ufeff"), encodePEM("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, leaf, root.Leaf, key.Public(), root.PrivateKey)))...))
	write(cfg.TLS.KeyFile, encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))))
	pool := x509.NewCertPool()
	pool.AddCert(root.Leaf)
	return pool
}

func files(t *testing.T) *config.Config {
	cfg, dir := local(t, "a.example"), t.TempDir()
	cfg.TLS = config.TLS{Mode: config.TLSFiles, CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key")}
	return cfg
}

func TestFilesBesideLoopback(t *testing.T) {
	cfg := files(t)
	public := issueFiles(cfg, "a.example", time.Hour)
	m := open(t, cfg)
	if !verifies(t, m, "a.example", public) || !verifies(t, m, "localhost", roots(cfg)) || !verifies(t, m, "127.0.0.1", roots(cfg)) {
		t.Error("a name got the wrong certificate")
	}
	write(cfg.TLS.KeyFile, nil)
	if m.Reload() == nil || !verifies(t, m, "a.example", public) {
		t.Error("a broken reload did not keep the old certificate")
	}
	public = issueFiles(cfg, "localhost", time.Hour)
	if m.Reload() != nil || !verifies(t, m, "localhost", public) {
		t.Error("new files that cover localhost are not served for it")
	}
}

func TestCheck(t *testing.T) {
	cfg := files(t)
	expect := func(want string) {
		t.Helper()
		if got := Check(cfg).Error(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("key_file cannot be read")
	issueFiles(cfg, "b.example", -time.Minute)
	expect("expired")
	expect(`does not cover "a.example"`)
	write(cfg.TLS.KeyFile, must(newRoot()))
	expect("not a pair")
	if _, err := os.Stat(cfg.DataDir); err == nil {
		t.Error("Check made data_dir")
	}
}

func TestOff(t *testing.T) {
	if open(t, &config.Config{TLS: config.TLS{Mode: config.TLSOff}}).TLSConfig() != nil {
		t.Error("TLS is on")
	}
}
