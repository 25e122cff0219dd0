package store

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// loopbackCertificate is self-signed, for 127.0.0.1.
func loopbackCertificate(t *testing.T) (certFile, keyFile string) {
	source := httptest.NewTLSServer(nil)
	source.Close()
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return write("CERTIFICATE", source.Certificate().Raw), write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)))
}

// lossyProxy stands between a store and its server.
type lossyProxy struct {
	address  string
	dropNext atomic.Bool  // hang up instead of passing on the next reply
	era      atomic.Int64 // connections from an earlier era are silent for good
	silent   atomic.Bool
}

func startProxy(t *testing.T, server string) *lossyProxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	p := &lossyProxy{address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.carry(client, server)
		}
	}()
	return p
}

func (p *lossyProxy) carry(client net.Conn, address string) {
	defer client.Close()
	era := p.era.Load()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	for reply := make([]byte, 1<<16); ; {
		n, err := server.Read(reply)
		if err != nil || string(reply[:n]) != "+PONG\r\n" && p.dropNext.Swap(false) {
			return
		}
		if !p.silent.Load() && p.era.Load() == era {
			_, _ = client.Write(reply[:n]) // a client that has gone ends the copy above
		}
	}
}
