// Package credential recognises credentials in text that is about to be stored or shown.
package credential

import "strings"

const (
	marker   = "[redacted]"
	ellipsis = "…" // what diag.Clip leaves where it cut
	// shortest is the length of the least text that can hold a credential, "key=a".
	shortest = 5
)

// span is where a credential lies in a text. The zero value is none.
type span struct{ start, end int }

func (s span) found() bool { return s.end > s.start }

// Mask replaces each credential in text with "[redacted]", also one that was cut
// short. It takes linear time, and allocates nothing if there is none.
func Mask(text string) string {
	if len(text) < shortest {
		return text
	}
	var masked strings.Builder
	var ahead span // a URL's password, held back since its user name may be a token
	done := 0
	for i := 0; i < len(text); i++ {
		var secret span
		switch {
		case ahead.found() && i >= ahead.start:
			secret, ahead = ahead, span{}
		case text[i] == ':' && !ahead.found():
			if ahead = password(text, i); !ahead.found() {
				secret = assigned(text, i)
			}
		case text[i] == '=':
			secret = assigned(text, i)
		case i+2 < len(text):
			if candidates := anchors.at(text, i); candidates != 0 {
				secret = match(text, i, candidates)
			}
		}
		if secret.found() && secret.end > done {
			if secret.start >= done {
				masked.WriteString(text[done:secret.start])
				masked.WriteString(marker)
			}
			done, i = secret.end, secret.end-1
		}
	}
	if done == 0 {
		return text
	}
	masked.WriteString(text[done:])
	return masked.String()
}

// IsName reports whether the last word of a name is token, key, secret, password
// or authorization, in any case. Words end at "_", "-", "." and in camel case.
func IsName(name string) bool {
	name = strings.TrimRight(name, "_-.")
	for _, word := range []string{"token", "key", "secret", "password", "authorization"} {
		if endsInWord(name, word) {
			return true
		}
	}
	return false
}

func endsInWord(name, word string) bool {
	if !hasSuffixFold(name, word) {
		return false
	}
	at := len(name) - len(word)
	if at == 0 || strings.IndexByte("_-.", name[at-1]) >= 0 {
		return true
	}
	return capitals[name[at]] && (!capitals[name[at-1]] || !capitals[name[at+1]])
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && strings.EqualFold(text[len(text)-len(suffix):], suffix)
}

// A class is a set of bytes.
type class [256]bool

func classOf(members string) *class {
	var c class
	for _, member := range []byte(members) {
		c[member] = true
	}
	return &c
}

const (
	digitSet   = "0123456789"
	capitalSet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	wordSet    = digitSet + capitalSet + "abcdefghijklmnopqrstuvwxyz"
)

var (
	digits       = classOf(digitSet)
	capitals     = classOf(capitalSet)
	hex          = classOf(digitSet + "abcdefABCDEF")
	keyID        = classOf(digitSet + capitalSet)
	alphanumeric = classOf(wordSet)
	base64URL    = classOf(wordSet + "-_")
	dotted       = classOf(wordSet + "-_.")
	bearer       = classOf(wordSet + "-_.~+/=")
	blanks       = classOf(" \t")
	backslashes  = classOf(`\`)
)

// skip is the offset of the first byte from i on that is not in the class.
func (c *class) skip(text string, i int) int {
	for i < len(text) && c[text[i]] {
		i++
	}
	return i
}

// skipBack is the offset at which the class's bytes that end at i begin.
func (c *class) skipBack(text string, i int) int {
	for i > 0 && c[text[i-1]] {
		i--
	}
	return i
}

func isCut(text string, i int) bool { return strings.HasPrefix(text[i:], ellipsis) }

// looksRandom tells a made-up value from a word of a sentence.
func looksRandom(word string) bool {
	return len(word) >= 20 || len(word) >= 8 && strings.ContainsAny(word, digitSet)
}
