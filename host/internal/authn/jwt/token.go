package jwt

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	maxTokenLength = 16 << 10
	maxClaimLength = 255 // for a claim that is kept: the subject, or a label's value
)

var errExpired = refuse("it has expired")

// pass is what is kept of a token that was verified.
type pass struct {
	provider *provider
	keys     *keySet
	subject  string
	issued   time.Time
	expires  time.Time // leeway included
	rule     int
	labels   map[string]string
}

// verify reads the claims before the signature only to choose the provider and
// to refuse, so that a token which cannot pass never causes a fetch.
func verify(ctx context.Context, providers map[string]*provider, token string, now time.Time) (*pass, error) {
	signed, err := jose.ParseSignedCompact(token, signatureAlgorithms())
	if err != nil {
		return nil, refuse("it is not a JWT signed with an asymmetric algorithm")
	}
	var registered jwt.Claims
	var all claims
	payload := signed.UnsafePayloadWithoutVerification()
	if json.Unmarshal(payload, &registered) != nil || json.Unmarshal(payload, &all) != nil {
		return nil, refuse("its claims are malformed")
	}
	from := providers[registered.Issuer]
	if from == nil {
		return nil, refuse("its issuer (iss) is not one that this gateway trusts")
	}
	if err := from.check(signed.Signatures[0].Header.Algorithm, &registered, now); err != nil {
		return nil, err
	}
	p := &pass{
		provider: from, subject: registered.Subject,
		issued: cmp.Or(registered.IssuedAt, registered.Expiry).Time(), expires: registered.Expiry.Time().Add(from.Leeway),
	}
	if p.keys, err = from.keys.verify(ctx, signed); err != nil {
		return nil, err
	}
	if p.rule = slices.IndexFunc(from.Rules, all.match); p.rule < 0 {
		return nil, refuse("no rule of identity.%s matches its claims", from.Name)
	}
	p.labels, err = all.labels(from.Rules[p.rule])
	return p, err
}

func signatureAlgorithms() (all []jose.SignatureAlgorithm) {
	for _, name := range config.SigningAlgorithms() {
		all = append(all, jose.SignatureAlgorithm(name))
	}
	return all
}

func (p *provider) check(algorithm string, c *jwt.Claims, now time.Time) error {
	switch latest := now.Add(p.Leeway); {
	case !slices.Contains(p.Algorithms, algorithm):
		return refuse("its algorithm, %s, is not allowed for its issuer", algorithm)
	case !c.Audience.Contains(p.Audience):
		return refuse("its audience (aud) is not this gateway")
	case c.Expiry == nil:
		return refuse("it has no expiry (exp)")
	case !now.Before(c.Expiry.Time().Add(p.Leeway)):
		return errExpired
	case c.NotBefore.Time().After(latest) || c.IssuedAt.Time().After(latest):
		return refuse("it is not valid yet (nbf or iat); compare the clocks")
	case !isName(c.Subject):
		return refuse("its subject (sub) must be 1 to %d bytes of printable text", maxClaimLength)
	}
	return nil
}

func isName(text string) bool {
	return text != "" && len(text) <= maxClaimLength && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

type claims map[string]any

// find takes a name as it stands, since some are URLs, and else as a dotted path.
func (c claims) find(name string) any {
	if value, ok := c[name]; ok {
		return value
	}
	var value any = map[string]any(c)
	for step := range strings.SplitSeq(name, ".") {
		object, _ := value.(map[string]any)
		value = object[step]
	}
	return value
}

func (c claims) match(rule config.ClaimRule) bool {
	for name, wanted := range rule.Claims {
		if !slices.ContainsFunc(c.values(name), func(value string) bool { return slices.Contains(wanted, value) }) {
			return false
		}
	}
	return true
}

func (c claims) values(name string) (texts []string) {
	switch value := c.find(name).(type) {
	case string:
		if name == "scope" || name == "scp" { // lists by definition, with spaces between
			return strings.Split(value, " ")
		}
		return []string{value}
	case []any:
		for _, item := range value {
			if text, ok := item.(string); ok {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

// labels refuses a token that lacks one, since a policy may deny by it.
func (c claims) labels(rule config.ClaimRule) (map[string]string, error) {
	labels := maps.Clone(rule.Labels)
	for label, name := range rule.ClaimLabels {
		value, _ := c.find(name).(string)
		if !isName(value) {
			return nil, refuse("its claim %q must be 1 to %d bytes of printable text", name, maxClaimLength)
		}
		labels[label] = value
	}
	return labels, nil
}
