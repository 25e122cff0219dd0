package certs

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/caddyserver/certmagic"
)

const leafLifetime = 30 * 24 * time.Hour

// issuer is the local CA as a certmagic.Issuer.
type issuer struct {
	root  tls.Certificate
	names []string // in every leaf, beside managedName
}

func newIssuer(root tls.Certificate, names []string) *issuer {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return &issuer{root: root, names: slices.DeleteFunc(names, func(name string) bool { return name == managedName })}
}

// IssuerKey names the folder of stored leaves. It changes with the root and the
// names, so that a leaf made for others is never served.
func (i *issuer) IssuerKey() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %q", i.root.Leaf.Raw, i.names))
	return fmt.Sprintf("local-v1-%x", sum[:8])
}

// Issue signs the request's key for the gateway's names.
func (i *issuer) Issue(_ context.Context, request *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: managedName}, // certmagic renews by a leaf's first name
		DNSNames:    []string{managedName},
		NotBefore:   time.Now().Add(-backdating),
		NotAfter:    time.Now().Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range i.names {
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, i.root.Leaf, request.PublicKey, i.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	return &certmagic.IssuedCertificate{Certificate: encodePEM("CERTIFICATE", der)}, nil
}
