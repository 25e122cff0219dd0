package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const (
	rootLifetime = 10 * 365 * 24 * time.Hour
	backdating   = time.Hour // for clients whose clocks run behind

	// rootFormat is the key file's first line, which PEM readers skip.
	rootFormat = "toolgate local CA, format 1"
)

// openRoot loads or creates the CA. The key file holds the certificate too, so
// that one rename creates both, and certFile is only a copy for clients.
func openRoot(keyFile, certFile string) (tls.Certificate, error) {
	lock := flock.New(filepath.Join(filepath.Dir(keyFile), "ca.lock"))
	if err := lock.Lock(); err != nil {
		return tls.Certificate{}, err
	}
	defer lock.Close()
	text, err := os.ReadFile(keyFile)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = newRoot(); err == nil {
			err = disk.Replace(keyFile, text, 0o600)
		}
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	root, err := parseRoot(text)
	if err != nil {
		return root, fmt.Errorf("%s %w; restore it, or delete it to make a new CA, which clients must then trust", keyFile, err)
	}
	public := encodePEM("CERTIFICATE", root.Leaf.Raw)
	if current, _ := os.ReadFile(certFile); bytes.Equal(current, public) {
		return root, nil
	}
	return root, disk.Replace(certFile, public, 0o644)
}

func parseRoot(text []byte) (tls.Certificate, error) {
	if first, _, _ := bytes.Cut(text, []byte("\n")); string(bytes.TrimSpace(first)) != rootFormat {
		return tls.Certificate{}, errors.New("is damaged, or in the format of a newer toolgate")
	}
	root, err := tls.X509KeyPair(text, text)
	if err != nil {
		return root, fmt.Errorf("is damaged (%w)", err)
	}
	if time.Now().After(root.Leaf.NotAfter) {
		return root, fmt.Errorf("expired on %s", root.Leaf.NotAfter.Format(time.DateOnly))
	}
	return root, nil
}

func newRoot() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// The suffix keeps the roots of two gateways apart in one trust store.
		Subject:               pkix.Name{CommonName: "toolgate local CA " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-backdating),
		NotAfter:              time.Now().Add(rootLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]byte(rootFormat+"\n"), encodePEM("PRIVATE KEY", keyDER), encodePEM("CERTIFICATE", certDER)), nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
