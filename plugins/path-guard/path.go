package main

import (
	"errors"
	"path"
	"strings"
	"unicode"
)

const maxPath = 4096

// normalise returns the absolute POSIX path that text names, without ".", ".." or repeated slashes.
// It refuses what one server would read as a file's name and another as something else.
func normalise(text, base string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("is empty")
	case len(text) > maxPath:
		return "", errors.New("is longer than 4096 bytes")
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("has a control character")
	case strings.Contains(text, `\`):
		return "", errors.New("has a backslash")
	case strings.TrimFunc(text, isBlank) != text:
		return "", errors.New("starts or ends with white space")
	case path.IsAbs(text):
		return path.Clean(text), nil
	}
	return resolve(text, base)
}

func resolve(relative, base string) (string, error) {
	// A server may read the start as written ("~/../x"), without its "./", or after cleaning ("a/../~").
	for _, reading := range []string{withoutLeadingDots(relative), path.Clean(relative)} {
		if err := checkStart(reading); err != nil {
			return "", err
		}
	}
	if base == "" {
		return "", errors.New("is not absolute")
	}
	return path.Join(base, relative), nil
}

func withoutLeadingDots(relative string) string {
	for strings.HasPrefix(relative, "./") {
		relative = strings.TrimLeft(relative[1:], "/")
	}
	return relative
}

func checkStart(relative string) error {
	first, _, _ := strings.Cut(relative, "/")
	switch {
	case strings.Contains(first, ":"):
		return errors.New("starts like a URL or a drive")
	case strings.IndexAny(first, `~$-["`) == 0: // a home folder, a variable, an option, JSON
		return errors.New("starts with " + first[:1] + ", which a server may interpret")
	}
	return nil
}

// isBlank includes the byte order mark, which JavaScript trims.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

func underAny(clean string, roots []string) bool {
	for _, root := range roots {
		rest, ok := strings.CutPrefix(clean, root)
		if ok && (rest == "" || rest[0] == '/' || root == "/") {
			return true
		}
	}
	return false
}
