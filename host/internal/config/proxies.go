package config

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
)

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
