package audit

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
	draft := keyPath(dataDir) + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(file, "%s%x\n", keyPrefix, key)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	if err := os.Rename(draft, keyPath(dataDir)); err != nil {
		return nil, err
	}
	return key, syncDir(dataDir)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
