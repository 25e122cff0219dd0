package grant

import (
	"context"
	"strings"
)

// subjectPrefix has a character that no stored grant's ID has.
const subjectPrefix = "jwt-"

// Subject is someone whom an identity provider vouches for.
type Subject struct {
	Provider string // its name in the configuration
	Issuer   string
	Name     string
}

// ID is the same on every gateway, and outlives a renaming of the provider.
func (s Subject) ID() string {
	return subjectPrefix + hashToken(hashToken(s.Issuer) + s.Name)[:32]
}

// Grant is the subject's grant, whose Context is ctx. No stored grant has its
// name, since those have no colon.
func (s Subject) Grant(ctx context.Context, upstream, policy string, labels map[string]string) *Grant {
	g := &Grant{Name: s.Provider + ":" + s.Name, ID: s.ID(), Upstream: upstream, life: &life{ctx: ctx}}
	return g.Remap(policy, labels)
}

// Remap is the next version of a subject's grant. What runs under g goes on.
func (g *Grant) Remap(policy string, labels map[string]string) *Grant {
	next := *g
	next.Policy, next.Labels = policy, labels
	next.life.latest.Store(&next)
	return &next
}

// IsSubject reports whether a grant's ID is a Subject's, which no Directory knows.
func IsSubject(id string) bool { return strings.HasPrefix(id, subjectPrefix) }
