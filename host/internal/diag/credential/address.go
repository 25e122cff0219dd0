package credential

import "strings"

// maxLogin bounds the search for a password in a connection string that is no URL.
const maxLogin = 256

var endsUser = classOf(":/?#[\"<> \t\r\n")

// password is the password of the URL whose scheme ends at colon. People put "/"
// and "@" in passwords unescaped, so it reaches to the last "@".
func password(text string, colon int) span {
	if !startsAuthority(text, colon) {
		return span{}
	}
	user := backslashes.skip(text, backslashes.skip(text, colon+1)+1) + 1 // JSON may escape a slash
	start := user
	for start < len(text) && !endsUser[text[start]] {
		start++
	}
	if !strings.HasPrefix(text[start:], ":") {
		return span{}
	}
	name := text[user:start]
	start++
	port := digits.skip(text, start)
	numeric := port > start && (port == len(text) || strings.IndexByte(`/\?#"' ,:`, text[port]) >= 0)
	if numeric && (strings.Contains(name, ".") && !strings.Contains(name, "@") || name == "localhost") {
		return span{}
	}
	at, end := lastAt(text, start, !numeric)
	switch {
	case isCut(text, end):
		return span{start, end}
	case at > 0:
		return span{start, at}
	case end == len(text) && !numeric && !strings.Contains(text[start:], " "):
		return span{start, end}
	}
	return span{}
}

func startsAuthority(text string, i int) bool {
	return strings.HasPrefix(text[i:], "://") || strings.HasPrefix(text[i:], `:\/\/`)
}

// lastAt finds a URL's last "@", or zero, and its end. With spaces, a space before
// any "@" may be the password's. The next URL ends it, which keeps the search linear.
func lastAt(text string, start int, spaces bool) (at, end int) {
	for end = start; end < len(text) && !isCut(text, end) && !startsAuthority(text, end); end++ {
		switch c := text[end]; {
		case c == '@':
			at = end
		case c == '\n', c == '"' && (at > 0 || text[end-1] != '\\'), blanks[c] && (at > 0 || !spaces):
			return at, end
		}
	}
	return at, end
}

// matchDSN is the password in MySQL's user:password@tcp(host).
func matchDSN(text string, at, _ int) span {
	from := max(0, at-maxLogin)
	from += strings.LastIndexAny(text[from:at], " \t\n\"") + 1
	if colon := strings.IndexByte(text[from:at], ':'); colon >= 0 {
		return span{from + colon + 1, at}
	}
	return span{}
}

// matchOracle is the password in jdbc:oracle:thin:user/password@host.
func matchOracle(text string, _, driver int) span {
	user := alphanumeric.skip(text, driver) + 1
	slash := base64URL.skip(text, user)
	if slash >= len(text) || text[slash] != '/' || text[user-1] != ':' {
		return span{}
	}
	at, end := lastAt(text[:min(len(text), slash+maxLogin)], slash+1, false)
	if at == 0 || isCut(text, end) {
		at = end
	}
	return span{slash + 1, at}
}
