package audit

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const (
	keyPrefix = "toolgate-audit-key-1:"
	keySize   = 32
)

func keyPath(dataDir string) string { return filepath.Join(dataDir, "audit.key") }

func readKey(dataDir string) ([]byte, error) {
	text, err := os.ReadFile(keyPath(dataDir))
	if err != nil {
		return nil, fmt.Errorf("the audit log's key cannot be read: %w", err)
	}
	encoded, known := strings.CutPrefix(strings.TrimSpace(string(text)), keyPrefix)
	key, err := hex.DecodeString(encoded)
	if !known || err != nil || len(key) != keySize {
		return nil, fmt.Errorf("%s is damaged, or was written by a newer toolgate", keyPath(dataDir))
	}
	return key, nil
}

// createKey puts the key on disk, whole, before any record depends on it.
func createKey(dataDir string) ([]byte, error) {
	key := make([]byte, keySize)
	rand.Read(key)
	return key, disk.Replace(keyPath(dataDir), fmt.Appendf(nil, "%s%x\n", keyPrefix, key), 0o600)
}

// Exists reports whether a log was ever started in dataDir.
func Exists(dataDir string) bool {
	_, err := os.Stat(keyPath(dataDir))
	return err == nil
}
