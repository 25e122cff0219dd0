package main

import "strings"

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
	capitalsAndDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	lettersAndDigits  = capitalsAndDigits + "abcdefghijklmnopqrstuvwxyz"
)

var (
	hex          = classOf("0123456789abcdefABCDEF")
	capitals     = classOf(capitalsAndDigits)
	alphanumeric = classOf(lettersAndDigits)
	base64       = classOf(lettersAndDigits + "+/")
	base64URL    = classOf(lettersAndDigits + "-_")
	dotted       = classOf(lettersAndDigits + "-_.")
)

// run returns how many bytes of the class text starts with.
func run(text string, c *class) int {
	n := 0
	for n < len(text) && c[text[n]] {
		n++
	}
	return n
}

// A token is a credential that is one of some prefixes and then a body.
type token struct {
	kind     string
	prefixes string
	body     *class
	length   int  // the body's least length
	exact    bool // and its greatest
	word     bool // the prefix also occurs inside words or base64, so it counts only at a word's start
}

var tokens = []token{
	{kind: "an AWS access key", prefixes: "AKIA ASIA", body: capitals, length: 16, exact: true, word: true},
	{kind: "a Google API key", prefixes: "AIza", body: base64URL, length: 35, exact: true, word: true},
	{kind: "a Google OAuth credential", prefixes: "ya29. GOCSPX-", body: dotted, length: 28},
	{kind: "a DigitalOcean token", prefixes: "dop_v1_ doo_v1_ dor_v1_", body: hex, length: 64},
	{kind: "a GitHub token", prefixes: "ghp_ gho_ ghu_ ghs_ ghr_", body: alphanumeric, length: 36},
	{kind: "a GitHub token", prefixes: "github_pat_", body: base64URL, length: 60},
	{kind: "a GitLab token", prefixes: "glpat- gldt- glrt-", body: dotted, length: 20},
	{kind: "an npm token", prefixes: "npm_", body: alphanumeric, length: 36},
	{kind: "a PyPI token", prefixes: "pypi-AgE", body: base64URL, length: 50},
	{kind: "a Slack token", prefixes: "xoxb- xoxp- xoxa- xoxs- xapp-1-", body: base64URL, length: 24},
	{kind: "a Stripe key", prefixes: "sk_live_ rk_live_", body: alphanumeric, length: 24},
	{kind: "an LLM API key", prefixes: "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1-", body: base64URL, length: 32, word: true},
	{kind: "an LLM API key", prefixes: "sk- gsk_ xai-", body: alphanumeric, length: 32, word: true},
	{kind: "a Hugging Face token", prefixes: "hf_", body: alphanumeric, length: 34},
	{kind: "a toolgate token", prefixes: "toolgate_", body: hex, length: 64},
}

func (t *token) match(text string, start, body int) (span, bool) {
	// The last byte of the shortest body rules out most near misses at once.
	if last := body + t.length - 1; last >= len(text) || !t.body[text[last]] || t.word && !startsWord(text, start) {
		return span{}, false
	}
	rest := text[body:]
	if t.exact && len(rest) > t.length && (t.body[rest[t.length]] || alphanumeric[rest[t.length]]) {
		return span{}, false
	}
	n := run(rest, t.body)
	return span{start, body + n, t.kind}, n >= t.length
}

// startsWord also holds after a percent escape and after a terminal's colour code.
func startsWord(text string, i int) bool {
	if i == 0 || !alphanumeric[text[i-1]] || i >= 3 && text[i-3] == '%' {
		return true
	}
	return text[i-1] == 'm' && strings.HasSuffix(strings.TrimRight(text[:i-1], "0123456789;"), "\x1b[")
}

// matchJWT starts from the dot before the payload, so that no byte is read again for each "eyJ".
func matchJWT(text string, dot, _ int) (span, bool) {
	start := dot
	for start > 0 && base64URL[text[start-1]] {
		start--
	}
	header := strings.Index(text[start:dot], "eyJ")
	end := dot + 1 + run(text[dot+1:], base64URL)
	if header < 0 || dot-start-header < 10 || !strings.HasPrefix(text[end:], ".") {
		return span{}, false
	}
	return span{start + header, end + 1 + run(text[end+1:], base64URL), "a JSON Web Token"}, true
}

var endsAuthority = classOf("/?#\"\\<>` \t\r\n")

// matchPassword returns only the password of a URL. As in URL parsers, the last @ ends it.
func matchPassword(text string, _, authority int) (span, bool) {
	colon, at := -1, -1
	for i := authority; i < len(text) && !endsAuthority[text[i]]; i++ {
		if text[i] == ':' && colon < 0 {
			colon = i
		} else if text[i] == '@' {
			at = i
		}
	}
	return span{colon + 1, at, "a URL with a password"}, colon >= 0 && at > colon && !isPlaceholder(text[colon+1:at])
}

// isPlaceholder recognises what code and logs put in a password's place.
func isPlaceholder(password string) bool {
	if password == "" {
		return true
	}
	switch password[0] {
	case '$':
		return strings.HasPrefix(password, "${") && strings.HasSuffix(password, "}") ||
			strings.Trim(password[1:], capitalsAndDigits+"_") == ""
	case '{':
		return strings.HasSuffix(password, "}")
	case '*':
		return strings.Trim(password, "*") == ""
	}
	return password == "%s" || password == marker
}

const dashes = "-----"

// matchPrivateKey returns a PEM block or, if it was cut short, the rest of its string.
func matchPrivateKey(text string, start, afterBegin int) (span, bool) {
	label, rest, _ := strings.Cut(text[afterBegin:], dashes)
	if !strings.HasSuffix(label, "PRIVATE KEY") && !strings.HasSuffix(label, "PRIVATE KEY BLOCK") {
		return span{}, false
	}
	body, _, _ := strings.Cut(rest, dashes)
	footer := dashes + "END " + label + dashes
	if !strings.HasPrefix(rest[len(body):], footer) {
		body, _, _ = strings.Cut(body, `"`)
		body, footer = strings.TrimRight(body, `\`), ""
	}
	return span{start, len(text) - len(rest) + len(body) + len(footer), "a private key"}, hasKeyMaterial(body)
}

// hasKeyMaterial tells a key from code that only mentions its header.
func hasKeyMaterial(body string) bool {
	for i := 0; i < len(body); i++ {
		n := run(body[i:], base64)
		if n >= 32 {
			return true
		}
		i += n
	}
	return false
}
