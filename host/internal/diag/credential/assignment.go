package credential

import (
	"slices"
	"strings"
)

var (
	quoting = classOf(`"'\`)
	// Names that say secret besides those of IsName: these may be run together with the word before, as in PGPASSWORD.
	secretEndings = []string{"password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "secretkey", "key-data"}
	secretWords   = []string{"pwd", "pass", "auth", "credential", "credentials", "cookie", "sig", "signature"}
)

func saysSecret(name string) bool {
	return IsName(name) ||
		slices.ContainsFunc(secretEndings, func(ending string) bool { return hasSuffixFold(name, ending) }) ||
		slices.ContainsFunc(secretWords, func(word string) bool { return endsInWord(name, word) })
}

// assigned is the value after the "=" or ":" at sign, if the name before it says secret.
func assigned(text string, sign int) span {
	nameEnd := quoting.skipBack(text, blanks.skipBack(text, sign))
	nameStart := dotted.skipBack(text, nameEnd)
	name := text[nameStart:nameEnd]
	if len(name) < len("key") || !saysSecret(name) || strings.HasPrefix(text[sign:], "== ") {
		return span{}
	}
	start := blanks.skip(text, sign+1)
	if secret, ok := enclosed(text, start); ok {
		return secret
	}
	if endsInWord(name, "authorization") {
		return authorization(text, start)
	}
	// In a connection string, a value may hold spaces.
	spaces := text[sign] == '=' && strings.HasSuffix(text[:nameStart], ";")
	if text[sign] == '=' || hasSuffixFold(name, "password") {
		return bare(text, start, spaces)
	}
	// A colon also follows a word in a sentence, as in "invalid token: expired".
	end := bearer.skip(text, start)
	isNumber := nameEnd < sign && end > start && digits.skip(text, start) == end
	if isNumber || looksRandom(text[start:end]) || isCut(text, end) {
		return bare(text, start, false)
	}
	return span{}
}

// matchFlag is the value in "--password VALUE".
func matchFlag(text string, _, name int) span {
	end := dotted.skip(text, name)
	start := blanks.skip(text, end)
	if start == end || !saysSecret(text[name:end]) || strings.HasPrefix(text[start:], "--") {
		return span{}
	}
	if secret, ok := enclosed(text, start); ok {
		return secret
	}
	return bare(text, start, false)
}

// enclosed is a value in quotes or brackets, to the end of the text if it is not closed.
func enclosed(text string, start int) (span, bool) {
	switch open := backslashes.skip(text, start); {
	case open == len(text):
		return span{}, false
	case text[open] == '"' || text[open] == '\'':
		return span{open + 1, closingQuote(text, open, open-start)}, true
	case text[start] == '{' || text[start] == '[':
		return span{start, closingBracket(text, start)}, true
	}
	return span{}, false
}

// closingQuote allows for JSON inside JSON, where the opening quote has escapes before it.
func closingQuote(text string, open, escapes int) int {
	for i := open + 1; i < len(text); i++ {
		if text[i] != text[open] {
			continue
		}
		if n := i - backslashes.skipBack(text, i); n < escapes || n%(2*escapes+2) == escapes {
			return i - min(n, escapes)
		}
	}
	return len(text)
}

func closingBracket(text string, open int) int {
	depth := 0
	for i := open; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// bare is a value without quotes.
func bare(text string, start int, spaces bool) span {
	for i := start; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			return span{start, max(start, backslashes.skipBack(text, i))}
		case c == '\n', c == '\r', blanks[c] && !spaces, isCut(text, i):
			return span{start, i}
		case c == ';' && spaces, (c == '&' || c == ';') && separates(text, i):
			return span{start, i}
		}
	}
	return span{start, len(text)}
}

// separates reports whether the byte at i comes before another assignment, or before no more of its word.
func separates(text string, i int) bool {
	next := dotted.skip(text, i+1)
	return strings.HasPrefix(text[next:], "=") || i+1 == len(text) || text[i+1] == ' ' || text[i+1] == '"'
}

// authorization is a header's value. Most schemes take one word, and the others the rest of the line.
func authorization(text string, start int) span {
	end := base64URL.skip(text, start)
	value := blanks.skip(text, end)
	if scheme := strings.ToLower(text[start:end]); value > end && (scheme == "bearer" || scheme == "basic" || scheme == "token") {
		if secret := bare(text, value, false); text[secret.start:secret.end] != "TOKEN" { // as in the gateway's own advice
			return secret
		}
		return span{}
	}
	line, _, _ := strings.Cut(text[start:], "\n")
	return span{start, start + len(line)}
}
