package upstream

import (
	"encoding/base64"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Redactor removes the credentials of every upstream, since one server can find what another
// has written. None is forgotten: a call, a process or a stream can outlive the reload that replaces it.
func (p *Pool) Redactor() *rawjson.Redactor { return p.redactor.Load() }

// minCredential keeps a setting such as SORT_KEY=name from being taken out of every text.
const minCredential = 12

func credentialsOf(u *config.Upstream) (all []string) {
	for name, value := range u.Headers {
		all = append(all, namedCredential(name, value)...)
	}
	for name, value := range u.Env {
		all = slices.Concat(all, namedCredential(name, value), loginPassword(name, value))
	}
	if len(u.Command) > 0 {
		for _, setting := range os.Environ() {
			if name, value, _ := strings.Cut(setting, "="); isProxy(name) {
				all = append(all, loginPassword(name, value)...)
			}
		}
	}
	if target, err := url.Parse(u.URL); err == nil { // which has no password: the configuration refuses one
		for pair := range strings.SplitSeq(target.RawQuery, "&") {
			name, value, _ := strings.Cut(pair, "=")
			decoded, _ := url.QueryUnescape(value) // empty if it cannot be
			all = slices.Concat(all, namedCredential(name, value), namedCredential(name, decoded))
		}
	}
	return all
}

// namedCredential is a credential's value with and without its scheme, and nothing for another setting.
func namedCredential(name, value string) []string {
	named := credential.IsName(name) || strings.HasSuffix(strings.ToLower(name), "apikey")
	if len(value) < minCredential || !named && credential.Mask(value) != "[redacted]" { // the second is a known form, whatever its name
		return nil
	}
	value = strings.TrimSpace(value) // servers drop a line end that came from a file
	words := strings.Fields(value)
	if len(words) == 2 && (len(words[1]) >= minCredential || slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(words[0]))) {
		return []string{value, words[1]}
	}
	return []string{value}
}

// loginPassword is the spellings of the password in a variable such as HTTPS_PROXY or DATABASE_URL.
// It is not parsed as a URL, since programs take it with no scheme and unescaped.
func loginPassword(name, value string) (spellings []string) {
	at := strings.LastIndexByte(value, '@')
	if at < 0 || !isProxy(name) && (!strings.Contains(value[:at], "://") || credential.Mask(value) == value) {
		return nil
	}
	written := value[:at]
	if _, rest, found := strings.Cut(written, "://"); found {
		written = rest
	}
	decoded, _ := url.PathUnescape(written) // empty if it cannot be
	for _, login := range []string{written, decoded} {
		_, password, _ := strings.Cut(login, ":")
		if password == "" {
			continue
		}
		if len(password) < minCredential { // alone, it may be any word
			password = login + "@"
		}
		spellings = append(spellings, password, base64.StdEncoding.EncodeToString([]byte(login)))
	}
	return spellings
}

func isProxy(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_proxy") }
