package diag

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPositionsCountLinesAndCharacters(t *testing.T) {
	text := []byte("ab\r\néé=\n")
	for offset, want := range map[int]string{0: "f:1:1", 2: "f:1:3", 4: "f:2:1", 8: "f:2:3", 99: "f:3:1"} {
		if got := At("f", text, offset).String(); got != want {
			t.Errorf("offset %d is at %s, want %s", offset, got, want)
		}
	}
}

func TestOnlyErrorsFailAndEachProblemIsOneLine(t *testing.T) {
	var problems Problems
	problems.Warn(Position{File: "f"}, "odd")
	if err := problems.Err(); err != nil {
		t.Fatalf("a warning failed: %v", err)
	}
	problems.Add(Position{"f", 2, 3}, "bad %s", "a\nb")
	const want = "f: warning: odd\nf:2:3: bad a\\u{000A}b"
	if err := problems.Err(); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestWording(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Nearest("LIMTS", []string{"list", "limits", "require"}), "limits"},
		{Nearest("limits", nil), ""},
		{Visible("café 日本"), "café 日本"},
		{Visible("\x1b[2J\u202e\u200b\ufe0f\u3164\U000e0041"), `\u{001B}[2J\u{202E}\u{200B}\u{FE0F}\u{3164}\u{E0041}`},
		{Clip("abc", 3), "abc"},
		{Clip("aéé", 4), "aé…"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestReadText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if _, err := ReadText(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	read := func(saved string) (string, error) {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		text, err := ReadText(path)
		return string(text), err
	}
	for _, saved := range []string{"aé", "\uFEFFaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		if text, err := read(saved); text != "aé" || err != nil {
			t.Errorf("%q reads as %q, %v", saved, text, err)
		}
	}
	if text, err := read(strings.Repeat("x", MaxFileSize)); len(text) != MaxFileSize || err != nil {
		t.Errorf("a file at the bound: %d bytes, %v", len(text), err)
	}
	if _, err := read(strings.Repeat("x", MaxFileSize+1)); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("a file past the bound: %v", err)
	}
}
