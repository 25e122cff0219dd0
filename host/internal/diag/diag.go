// Package diag words problems for people: where they are in a file, what was
// probably meant, and with nothing in them that a terminal would obey.
package diag

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Position is a place in a file. Line and Column count from 1, and are 0 when
// the whole file is meant.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

// At is the position of a byte offset in the text of a file.
func At(file string, text []byte, offset int) Position {
	before := text[:min(offset, len(text))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return Position{file, bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(before[lineStart:]) + 1}
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

var positionText = regexp.MustCompile(`^(.+):(\d{1,9}):(\d{1,9})$`)

// ParsePosition undoes String for a position that has a line.
func ParsePosition(text string) (p Position, ok bool) {
	parts := positionText.FindStringSubmatch(text)
	if parts == nil {
		return p, false
	}
	line, _ := strconv.Atoi(parts[2]) // nine digits fit
	column, _ := strconv.Atoi(parts[3])
	return Position{parts[1], line, column}, true
}

// Problem is one thing wrong with a file. Its message ends with a hint at the fix.
type Problem struct {
	Position
	Message string `json:"message"`
	Warning bool   `json:"warning"` // legal, but probably not what was meant
}

func (p Problem) String() string {
	if p.Warning {
		return Visible(fmt.Sprintf("%s: warning: %s", p.Position, p.Message))
	}
	return Visible(fmt.Sprintf("%s: %s", p.Position, p.Message))
}

// Problems is everything wrong with some files, as an error with a line for each.
type Problems []Problem

// Add appends an error.
func (ps *Problems) Add(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{Position: at, Message: fmt.Sprintf(format, args...)})
}

// Warn appends a warning.
func (ps *Problems) Warn(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{Position: at, Message: fmt.Sprintf(format, args...), Warning: true})
}

// Err is ps, or nil if it holds nothing worse than warnings.
func (ps Problems) Err() error {
	for _, p := range ps {
		if !p.Warning {
			return ps
		}
	}
	return nil
}

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Nearest is the known word most like word, or "" if none is known.
func Nearest(word string, known []string) string {
	word = strings.ToLower(Clip(word, 64))
	nearest, least := "", 0
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if nearest == "" || distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// Visible spells out control, invisible and direction-changing characters, so
// that text from an untrusted party cannot steer a terminal or hide from a reader.
func Visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if shows(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\u{%04X}`, r)
		}
	}
	return out.String()
}

// VisibleJSON is the same JSON, with escapes for what Visible would spell out.
// It relies on JSON having nothing but ASCII outside its strings.
func VisibleJSON(text []byte) (escaped []byte) {
	for _, r := range string(text) {
		if r < 0x7f || shows(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

func shows(r rune) bool {
	return unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Clip cuts text to at most limit bytes and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// Blanker replaces each of the secrets in one pass, so that a text cannot be made
// to grow on itself. The longest goes first, or one that starts it would leave its end.
func Blanker(secrets []string) *strings.Replacer {
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(secrets), longestFirst) {
		pairs = append(pairs, secret, "[redacted]")
	}
	return strings.NewReplacer(pairs...)
}
