package config

import (
	"errors"
	"net/url"
	"regexp"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

var (
	validKeyPrefix = regexp.MustCompile(`^[A-Za-z0-9._:-]{1,64}$`)
	validDatabase  = regexp.MustCompile(`^/?$|^/[0-9]{1,5}$`)
)

// Store is the Redis or Valkey server that replicas share.
type Store struct {
	URL       string // a secret, since it may hold a password
	CAFile    string // empty for the system's roots
	KeyPrefix string
}

func (c *Config) readStore(t *table) {
	c.Store = &Store{
		URL:       t.text("url", ""),
		CAFile:    t.path("ca_file", ""),
		KeyPrefix: parsed(t, "key_prefix", "toolgate:", parseKeyPrefix),
	}
	if !t.has("url") {
		t.fail("url", `is missing; set it as in "redis://127.0.0.1:6379/0", or remove [store] for the embedded store`)
	} else if err := checkReferences(c.Store.URL); err != nil {
		t.fail("url", "%v", err)
	}
}

func parseKeyPrefix(text string) (string, error) {
	if !validKeyPrefix.MatchString(text) {
		return "", errors.New("is not a usable prefix; use up to 64 letters, digits, '.', '_', ':' and '-'")
	}
	return text, nil
}

// ExpandStore is the part of Expand that commands need to reach the store.
func (c *Config) ExpandStore(lookup func(string) (string, bool)) diag.Problems {
	if c.Store == nil || c.Store.URL == "" {
		return nil
	}
	r, key := &report{config: c}, []string{"store", "url"}
	if c.Store.URL = r.expand(key, c.Store.URL, lookup); len(r.problems) > 0 {
		return r.problems
	}
	if err := c.Store.checkURL(); err != nil {
		r.add(key, "%v", err)
	}
	return r.problems
}

// checkURL never quotes the URL. A query is refused, since one could turn off
// the check of the server's certificate.
func (s *Store) checkURL() error {
	u, err := url.Parse(s.URL)
	switch {
	case err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" ||
		u.RawQuery != "" || u.Fragment != "" || !validDatabase.MatchString(u.Path):
		return errors.New(`is not a Redis URL; write it as "redis[s]://[user:password@]host[:port][/database]", with the password percent-encoded`)
	case s.CAFile != "" && u.Scheme != "rediss":
		return errors.New("does not use TLS, although ca_file is set; start it with rediss://")
	}
	return nil
}
