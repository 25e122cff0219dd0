package control

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func serve(t *testing.T, dataDir string) *Server {
	t.Helper()
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		t.Fatal(err)
	}
	s, err := Listen(dataDir, filepath.Join(dataDir, "gateway.toml"), func(_ context.Context, request []byte) []byte {
		return append([]byte("did "), request...)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func expectAnswer(t *testing.T, dataDir string) {
	t.Helper()
	conn, err := Dial(dataDir)
	if err != nil {
		t.Fatal(err)
	}
	if answer, err := conn.Exchange([]byte("it")); string(answer) != "did it" {
		t.Fatalf("got %q, %v", answer, err)
	}
}

func TestAFolderOfAnyLengthIsReached(t *testing.T) {
	for _, dataDir := range []string{t.TempDir(), filepath.Join(t.TempDir(), strings.Repeat("long", 50))} {
		if Listening(dataDir) {
			t.Fatal("nothing listens yet")
		}
		serve(t, dataDir)
		expectAnswer(t, dataDir)
	}
}

func TestARequestWithoutTheKeyIsNotServed(t *testing.T) {
	dataDir := t.TempDir()
	serve(t, dataDir)
	conn, err := connect(dataDir)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, strings.Repeat("A", keyLength)+"it")
	_ = conn.CloseWrite()
	if answer, _ := io.ReadAll(conn); len(answer) > 0 {
		t.Fatalf("got %q", answer)
	}
}

func TestSilentConnectionsDoNotKeepTheOperatorOut(t *testing.T) {
	dataDir := t.TempDir()
	s := serve(t, dataDir)
	for range maxUnproven + 50 {
		if conn, err := connect(dataDir); err == nil {
			defer conn.Close()
		}
	}
	expectAnswer(t, dataDir)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unproven) > maxUnproven {
		t.Errorf("%d connections wait", len(s.unproven))
	}
}

func TestALostSocketAndKeyArePutBack(t *testing.T) {
	dataDir := t.TempDir()
	s := serve(t, dataDir)
	err := errors.Join(os.Remove(filepath.Join(dataDir, SocketFile)), os.WriteFile(filepath.Join(dataDir, KeyFile), []byte("oops"), 0o600), s.Repair())
	if err != nil {
		t.Fatal(err)
	}
	expectAnswer(t, dataDir)
}
