package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"code.dny.dev/ssrf"
	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxDocumentURL      = 512
	maxDocumentSize     = 16 << 10
	maxDocuments        = 512
	maxDocumentAge      = time.Hour
	defaultDocumentAge  = 5 * time.Minute
	fetchTimeout        = 5 * time.Second
	maxFetches          = 128
	maxFetchesPerSource = 4
)

// documents fetches client-id metadata documents, whose URLs strangers choose.
type documents struct {
	transport *http.Transport // not a Client, which would follow redirects
	cache     *lru.Cache[string, cachedClient]
	now       func() time.Time

	mu       sync.Mutex
	fetches  int
	bySource map[string]int
}

type cachedClient struct {
	*client
	until time.Time
}

func newDocuments(private []netip.Prefix, now func() time.Time) *documents {
	// The guard sees each address as it is dialled, so DNS cannot change its answer
	// after the check. A proxy would hide the address, so none is used.
	dialer := &net.Dialer{Control: addressGuard(private).Safe, Timeout: fetchTimeout}
	transport := &http.Transport{DialContext: dialer.DialContext, TLSHandshakeTimeout: fetchTimeout, DisableKeepAlives: true, MaxResponseHeaderBytes: maxDocumentSize}
	return &documents{transport: transport, cache: newCache[cachedClient](maxDocuments), now: now, bySource: map[string]int{}}
}

// addressGuard refuses IANA's special-purpose addresses, except those in private.
func addressGuard(private []netip.Prefix) *ssrf.Guardian {
	return ssrf.New(ssrf.WithAnyPort(), ssrf.WithAllowedV4Prefixes(private...), ssrf.WithAllowedV6Prefixes(private...))
}

// parseDocumentURL is nil for a client id that may not be fetched.
func parseDocumentURL(id string) *url.URL {
	u := parseRedirect(id)
	if u == nil || len(id) > maxDocumentURL || u.Scheme != "https" || len(u.Path) < 2 ||
		slices.ContainsFunc(strings.Split(u.Path, "/"), func(segment string) bool { return segment == "." || segment == ".." }) {
		return nil
	}
	return u
}

// get has the client that id describes. address is that of whoever asks.
func (d *documents) get(ctx context.Context, id, address string) (*client, error) {
	if cached, ok := d.cache.Get(id); ok && d.now().Before(cached.until) {
		return cached.client, nil
	}
	source := sourceOf(address)
	if !d.enter(source) {
		return nil, refusal{"temporarily_unavailable", "too many metadata documents are being fetched; retry in a few seconds"}
	}
	defer d.leave(source)
	// A dial outlives its request, so hanging up must not free the place.
	data, age, err := d.fetch(context.WithoutCancel(ctx), id)
	if err != nil {
		return nil, err
	}
	c, err := parseDocument(id, data)
	if err != nil {
		return nil, err
	}
	if age > 0 {
		d.cache.Add(id, cachedClient{c, d.now().Add(age)})
	}
	return c, nil
}

// sourceOf counts an IPv6 network as one, since a single machine may have all of it.
func sourceOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	if ip, err := netip.ParseAddr(address); err == nil && ip.Unmap().Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return address
}

func (d *documents) enter(source string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fetches >= maxFetches || d.bySource[source] >= maxFetchesPerSource {
		return false
	}
	d.fetches++
	d.bySource[source]++
	return true
}

func (d *documents) leave(source string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fetches--
	if d.bySource[source]--; d.bySource[source] == 0 {
		delete(d.bySource, source)
	}
}

// errUnreachable is the same for every cause, so that it tells nothing about the
// gateway's network.
var errUnreachable = badDocument("cannot be fetched: it must be served within %s, with a trusted certificate, from a public address or one in oauth.private_networks", fetchTimeout)

func badDocument(format string, args ...any) error {
	return refusal{"invalid_client", "the application's metadata document " + fmt.Sprintf(format, args...)}
}

func (d *documents) fetch(ctx context.Context, id string) (data []byte, age time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, id, nil)
	if err != nil {
		return nil, 0, errUnreachable
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"toolgate"}}
	response, err := d.transport.RoundTrip(request)
	if err != nil {
		return nil, 0, errUnreachable
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, 0, badDocument("came with status %d, not 200; redirects are not followed", response.StatusCode)
	}
	data, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, 0, badDocument("is larger than %d bytes", maxDocumentSize)
	} else if err != nil {
		return nil, 0, errUnreachable
	}
	return data, cacheAge(strings.ToLower(response.Header.Get("Cache-Control"))), nil
}

var maxAge = regexp.MustCompile(`\bmax-age=(\d+)`)

func cacheAge(control string) time.Duration {
	if strings.Contains(control, "no-store") || strings.Contains(control, "no-cache") {
		return 0
	}
	match := maxAge.FindStringSubmatch(control)
	if match == nil {
		return defaultDocumentAge
	}
	seconds, _ := strconv.ParseInt(match[1], 10, 32) // saturates
	return min(time.Duration(seconds)*time.Second, maxDocumentAge)
}

func parseDocument(id string, data []byte) (*client, error) {
	var document struct {
		ID        string   `json:"client_id"`
		Name      string   `json:"client_name"`
		Redirects []string `json:"redirect_uris"`
		Method    string   `json:"token_endpoint_auth_method"`
		Methods   []string `json:"token_endpoint_auth_methods_supported"`
	}
	switch {
	case json.Unmarshal(data, &document) != nil || document.Name == "":
		return nil, badDocument("is not a JSON object with client_id, client_name and redirect_uris")
	case document.ID != id:
		return nil, badDocument("has a client_id that is not its own URL")
	case document.Method != "" && document.Method != "none" && !slices.Contains(document.Methods, "none"):
		return nil, badDocument("must allow the token_endpoint_auth_method none")
	}
	c := &client{document.Name, document.Redirects}
	err := c.vet()
	c.Redirects = slices.Clone(c.Redirects) // the cache need not keep room for those that were dropped
	return c, err
}
