package upstream

import (
	"encoding/base64"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Redactor removes the credentials of every upstream, since one server can find what another
// has written. None is forgotten: a call, a process or a stream can outlive the reload that replaces it.
func (p *Pool) Redactor() *wire.Redactor { return p.redactor.Load() }

// minCredential keeps a setting such as SORT_KEY=name from being taken out of every text.
const minCredential = 12

func credentialsOf(u *config.Upstream) (all []string) {
	for name, value := range u.Headers {
		all = append(all, namedCredential(name, value)...)
	}
	for name, value := range u.Env {
		all = slices.Concat(all, namedCredential(name, value), proxyPassword(name, value))
	}
	if len(u.Command) > 0 {
		for _, setting := range os.Environ() {
			name, value, _ := strings.Cut(setting, "=")
			all = append(all, proxyPassword(name, value)...)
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
	if len(value) < minCredential || !credential.IsName(name) {
		return nil
	}
	value = strings.TrimSpace(value) // servers drop a line end that came from a file
	words := strings.Fields(value)
	if len(words) == 2 && (len(words[1]) >= minCredential || slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(words[0]))) {
		return []string{value, words[1]}
	}
	return []string{value}
}

// proxyPassword is the spellings of the password in a variable such as HTTPS_PROXY.
// It is not parsed as a URL, since programs take it with no scheme and unescaped.
func proxyPassword(name, value string) (spellings []string) {
	at := strings.LastIndexByte(value, '@')
	if at < 0 || !strings.HasSuffix(strings.ToLower(name), "_proxy") {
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
