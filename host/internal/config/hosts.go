package config

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LoopbackNames are served whatever the configuration says.
func LoopbackNames() []string { return []string{"localhost", "127.0.0.1", "::1"} }

// Serves reports whether a Host header names this gateway, on any port.
func (c *Config) Serves(hostHeader string) bool {
	host := hostHeader
	if name, port, err := net.SplitHostPort(hostHeader); err == nil {
		if port != "" && !validPort(port) {
			return false
		}
		host = name
	}
	return c.hasName(host) || c.hasName(canonicalHost(host))
}

func (c *Config) hasName(host string) bool {
	return slices.Contains(c.Names, host) || slices.Contains(LoopbackNames(), host)
}

func canonicalHost(host string) string {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// IsLoopback reports whether a host, without a port, is certainly this machine.
func IsLoopback(host string) bool {
	host = canonicalHost(host)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

var dnsName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?(\.[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?)*$`)

func parseHost(text string) (string, error) {
	host := canonicalHost(strings.TrimSpace(text))
	if net.ParseIP(host) != nil {
		return host, nil
	}
	if len(host) > 253 || !dnsName.MatchString(host) || strings.Trim(host, "0123456789.") == "" {
		return "", errors.New(`is not a host name or IP address; write it as "gateway.example.com", in ASCII and without scheme, port or wildcard`)
	}
	return host, nil
}

func parseListen(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err == nil && host != "" {
		_, err = parseHost(host)
	}
	if err != nil || !validPort(port) {
		return "", errors.New(`is not an address and port; write it as "127.0.0.1:8443", "[::1]:8443" or, for every interface, ":8443"`)
	}
	return text, nil
}

// parseOrigin gives an origin as browsers send it: lower case, no default port.
func parseOrigin(text string) (string, error) {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/")
	u, err := url.Parse(text)
	if err == nil {
		_, err = parseHost(u.Hostname())
	}
	if err != nil || text != u.Scheme+"://"+u.Host || (u.Port() != "" && !validPort(u.Port())) {
		return "", errors.New(`is not an origin; write it as "https://app.example.com" or "http://localhost:6274", without path or wildcard`)
	}
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	return strings.TrimSuffix(text, ":"+defaultPorts[u.Scheme]), nil
}

// parseURL never quotes the URL, whose path or query may hold a key.
func parseURL(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "${"):
		return "", errors.New("holds ${VAR}, which this key does not expand; send secrets in headers")
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || (u.Port() != "" && !validPort(u.Port())):
		return "", errors.New(`is not an HTTP URL; write it as "https://example.com/mcp"`)
	case u.User != nil:
		return "", errors.New(`holds a user name or password; send it as headers = { Authorization = "${VAR}" }`)
	}
	return text, nil
}

func parseProxy(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().Prefix(address.Unmap().BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, errors.New(`is not an address or a network; write it as "10.0.0.5" or "10.0.0.0/8"`)
	}
	return network, nil
}

// ClientAddress is who a request is from: its peer or, behind trusted proxies, the
// last address in X-Forwarded-For that is not one of theirs. What stands before
// that, the client wrote itself.
func (c *Config) ClientAddress(peer string, forwardedFor []string) string {
	if len(c.TrustedProxies) == 0 {
		return peer
	}
	client := peer
	for _, hop := range slices.Backward(strings.Split(strings.Join(forwardedFor, ","), ",")) {
		address, ok := parseHop(hop)
		if !ok || !c.trusts(client) {
			break
		}
		client = address.String()
	}
	return client
}

func (c *Config) trusts(hop string) bool {
	address, _ := parseHop(hop)
	return slices.ContainsFunc(c.TrustedProxies, func(network netip.Prefix) bool { return network.Contains(address) })
}

// parseHop takes an address with or without a port.
func parseHop(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	address, err := netip.ParseAddr(text)
	if withPort, notWithPort := netip.ParseAddrPort(text); notWithPort == nil {
		address, err = withPort.Addr(), nil
	}
	return address.Unmap().WithZone(""), err == nil
}
