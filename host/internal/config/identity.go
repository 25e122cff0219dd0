package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const maxLeeway = 5 * time.Minute

// Provider is an identity provider whose JWTs stand for grants.
type Provider struct {
	Name string
	Trust
	MaxSubjects int
	Rules       []ClaimRule // the first that matches counts
}

// Trust is what makes a provider's token valid. With neither JWKSURL nor
// JWKSFile, the keys are found by OpenID Connect discovery.
type Trust struct {
	Issuer     string
	Audience   string
	JWKSURL    string
	JWKSFile   string
	Algorithms []string
	Leeway     time.Duration
}

// ClaimRule maps the tokens that have all its Claims.
type ClaimRule struct {
	Claims      map[string][]string // each claim must have one of its values
	Upstream    string
	Policy      string // empty for the upstream's
	Labels      map[string]string
	ClaimLabels map[string]string // label to the claim that gives its value
}

// SigningAlgorithms are those that a provider may be allowed. All are asymmetric.
func SigningAlgorithms() []string {
	return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
}

// readIdentity needs the upstreams to have been read.
func (c *Config) readIdentity(t *table) {
	owners := map[string]string{}
	c.Identity = named(t, "identity", func(t *table, name string) *Provider {
		p := &Provider{Name: name, Trust: readTrust(t), MaxSubjects: t.count("max_subjects", 10_000, 1, 1_000_000), Rules: c.readClaimRules(t)}
		if owner, taken := owners[p.Issuer]; taken && p.Issuer != "" {
			t.fail("issuer", "is also the issuer of [identity.%s]; put the rules of both under one", owner)
		}
		owners[p.Issuer] = name
		return p
	})
}

func readTrust(t *table) Trust {
	trust := Trust{
		Issuer:     t.text("issuer", ""),
		Audience:   t.text("audience", ""),
		JWKSURL:    parsed(t, "jwks_url", "", func(text string) (string, error) { return text, CheckKeysURL(text) }),
		JWKSFile:   t.path("jwks_file", ""),
		Algorithms: list(t, "algorithms", parseAlgorithm),
		Leeway:     t.duration("leeway", 30*time.Second),
	}
	if !t.has("issuer") {
		t.fail("issuer", `is missing; set it to the "iss" claim of the provider's tokens`)
	}
	if !t.has("audience") {
		t.fail("audience", `is missing; set it to the "aud" claim of the tokens that are meant for this gateway`)
	}
	if t.has("jwks_url") && t.has("jwks_file") {
		t.fail("jwks_file", "is set beside jwks_url; keep one")
	}
	if err := CheckKeysURL(trust.Issuer); err != nil && trust.Issuer != "" && !t.has("jwks_url") && !t.has("jwks_file") {
		t.fail("issuer", "%v; or name the keys with jwks_url or jwks_file", err)
	}
	if items, ok := t.values["algorithms"].([]any); !ok {
		trust.Algorithms = []string{"RS256", "ES256"}
	} else if len(items) == 0 {
		t.fail("algorithms", "is empty; name at least one, or remove the key")
	}
	if trust.Leeway > maxLeeway {
		t.fail("leeway", "is %v; it may be at most %v", trust.Leeway, maxLeeway)
	}
	return trust
}

// CheckKeysURL refuses an address from which keys cannot be trusted.
func CheckKeysURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.User != nil:
		return errors.New("is not a URL without credentials, as in https://login.example.com/keys")
	case u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()):
		return nil
	}
	return errors.New("must use https, since whoever can change the keys can sign in as anyone")
}

func parseAlgorithm(text string) (string, error) {
	for _, algorithm := range SigningAlgorithms() {
		if strings.EqualFold(algorithm, strings.TrimSpace(text)) {
			return algorithm, nil
		}
	}
	return "", fmt.Errorf("is %q; use an asymmetric algorithm: %s", diag.Clip(text, 40), strings.Join(SigningAlgorithms(), ", "))
}

func (c *Config) readClaimRules(t *table) (rules []ClaimRule) {
	t.known = append(t.known, "rules")
	items, _ := t.values["rules"].([]any)
	tables, _ := t.values["rules"].([]map[string]any)
	for _, item := range items {
		if values, ok := item.(map[string]any); ok {
			tables = append(tables, values)
		}
	}
	if len(tables) == 0 || len(tables) < len(items) {
		t.fail("rules", "must be one or more [[identity.NAME.rules]] tables, with double brackets")
	}
	for i, values := range tables {
		rule := &table{report: t.report, key: append(t.keyOf("rules"), strconv.Itoa(i+1)), values: values}
		rule.read(func(t *table) { rules = append(rules, c.readClaimRule(t)) })
	}
	return rules
}

func (c *Config) readClaimRule(t *table) ClaimRule {
	rule := ClaimRule{
		Claims:      readClaims(t),
		Upstream:    t.text("upstream", ""),
		Policy:      readPolicy(t),
		Labels:      t.pairs("labels", checkLabel),
		ClaimLabels: t.pairs("claim_labels", checkLabel),
	}
	if c.Upstreams[rule.Upstream] == nil {
		t.fail("upstream", "must be the NAME of an [upstreams.NAME] table: %s", strings.Join(slices.Sorted(maps.Keys(c.Upstreams)), ", "))
	}
	for _, label := range slices.Sorted(maps.Keys(rule.ClaimLabels)) {
		if _, fixed := rule.Labels[label]; fixed {
			t.fail("claim_labels", "sets %q, which labels sets too; keep one", label)
		}
	}
	return rule
}

func readClaims(t *table) map[string][]string {
	if !t.has("claims") {
		t.fail("claims", `is missing; write for example claims = { groups = "agents" }, or claims = {} to admit every subject`)
	}
	claims := map[string][]string{}
	t.table("claims", func(t *table) {
		for _, name := range t.names() {
			items, isList := t.values[name].([]any)
			if !isList {
				value, _ := get[string](t, name, "text or a list of text; put a claim's name in quotes if it has dots")
				claims[name] = []string{value}
				continue
			}
			if len(items) == 0 {
				t.fail(name, "is empty, so the rule matches no token; give it a value")
			}
			claims[name] = list(t, name, func(text string) (string, error) { return text, nil })
		}
	})
	return claims
}
