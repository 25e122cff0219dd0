package config

import (
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// OAuth is the built-in authorization server.
type OAuth struct {
	Enabled         bool
	PublicURL       string // an origin; empty to go by each request's Host
	AccessLifetime  time.Duration
	RefreshLifetime time.Duration
	PrivateNetworks []netip.Prefix // where client metadata may be fetched besides the internet
}

func (o *OAuth) read(t *table) {
	*o = OAuth{
		Enabled:         t.flag("enabled"),
		PublicURL:       parsed(t, "public_url", "", parsePublicURL),
		AccessLifetime:  t.duration("access_lifetime", 15*time.Minute),
		RefreshLifetime: t.duration("refresh_lifetime", 30*day),
	}
	o.PrivateNetworks = list(t, "private_networks", func(text string) (netip.Prefix, error) {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return network, errors.New(`is not a network; write it as "10.1.0.0/16", or as "10.1.2.3/32" for one address`)
		}
		return network, nil
	})
	if o.AccessLifetime < time.Second || o.AccessLifetime > day {
		t.fail("access_lifetime", "must be between a second and a day")
	}
	if len(t.values) > 0 && !t.has("enabled") {
		t.fail("enabled", "is missing; set it to true to turn OAuth on, or to false")
	}
}

func parsePublicURL(text string) (string, error) {
	origin, err := parseOrigin(text)
	if err == nil {
		if u, _ := url.Parse(origin); u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()) {
			return origin, nil
		}
	}
	return "", errors.New(`is not an HTTPS origin; write it as "https://gateway.example.com", without /mcp or any other path`)
}
