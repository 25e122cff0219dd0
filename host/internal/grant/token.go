package grant

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const (
	// tokenPrefix lets people and secret scanners recognise a generated token.
	tokenPrefix    = "toolgate_"
	minTokenLength = 32
	maxTokenLength = 4096
)

func newToken(prefix string) string {
	var secret [32]byte
	rand.Read(secret[:])
	return prefix + hex.EncodeToString(secret[:])
}

// hashToken needs no salt or stretching, since tokens are long and random.
func hashToken(token string) string {
	var room [128]byte // spares each request two allocations
	sum := sha256.Sum256(append(room[:0], token...))
	return string(hex.AppendEncode(room[:0], sum[:]))
}

// ReadToken reads a token file. Its errors never quote the file.
func ReadToken(file string) (string, error) {
	text, err := diag.ReadText(file)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	switch {
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s must hold just the token: one line of ASCII without spaces", file)
	case len(token) < minTokenLength:
		return "", fmt.Errorf("the token in %s has %d characters and needs at least %d", file, len(token), minTokenLength)
	case len(token) > maxTokenLength:
		return "", fmt.Errorf("the token in %s has %d characters and may have at most %d", file, len(token), maxTokenLength)
	}
	return token, nil
}

// ReadTokenIfAny is "" for a missing file. A link that leads nowhere is an error.
func ReadTokenIfAny(file string) (string, error) {
	if missing(file) {
		return "", nil
	}
	return ReadToken(file)
}

// EnsureToken reads a token file, or makes a missing one with a token that starts with prefix.
func EnsureToken(file, prefix string) (string, error) {
	if !missing(file) {
		return ReadToken(file)
	}
	token := newToken(prefix)
	return token, writeToken(file, token)
}

// Check reports the token files that cannot be used, each of which closes its grant,
// and the tokens that grants share, which Declare refuses. It writes nothing.
func Check(declared map[string]*config.Grant) (unusable, shared diag.Problems) {
	files := readTokenFiles(declared)
	for _, name := range slices.Sorted(maps.Keys(files.unusable)) {
		unusable.Add(diag.Position{File: declared[name].TokenFile}, "grant %q: %v", name, files.unusable[name])
	}
	return unusable, files.shared
}

// tokenFiles is what the declared grants' files hold.
type tokenFiles struct {
	hashes   map[string]string // of each token that is there
	unusable map[string]error
	shared   diag.Problems
}

func readTokenFiles(declared map[string]*config.Grant) tokenFiles {
	files, owners := tokenFiles{hashes: map[string]string{}, unusable: map[string]error{}}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		file := declared[name].TokenFile
		identity := "file " + file // grants that share a missing file would share its token
		token, err := ReadTokenIfAny(file)
		if err != nil {
			files.unusable[name] = fmt.Errorf("%w; fix the file, or delete it to have a token generated", err)
			continue
		}
		if token != "" {
			identity = hashToken(token)
			files.hashes[name] = identity
		}
		if owner, taken := owners[identity]; taken {
			files.shared.Add(diag.Position{File: file}, "grants %q and %q have the same token; give each a token_file and a token of its own", owner, name)
		}
		owners[identity] = name
	}
	return files
}

func missing(file string) bool {
	_, err := os.Lstat(file)
	return errors.Is(err, fs.ErrNotExist)
}

func (f tokenFiles) generateMissing(declared map[string]*config.Grant) {
	for name, grant := range declared {
		if f.hashes[name] != "" || f.unusable[name] != nil {
			continue
		}
		if token, err := EnsureToken(grant.TokenFile, tokenPrefix); err != nil {
			f.unusable[name] = err
		} else {
			f.hashes[name] = hashToken(token)
		}
	}
}

func writeToken(file, token string) error {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target // whoever reads the target must get the new token
	}
	err := os.MkdirAll(filepath.Dir(file), 0o700)
	if err == nil {
		err = disk.Replace(file, []byte(token+"\n"), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot write the token file %s: %w", file, err)
	}
	return nil
}
