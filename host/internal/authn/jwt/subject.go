package jwt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

var errRemapped = errors.New("a newer token gave the subject another upstream, policy or labels")

// subject is the one grant that all of a subject's tokens share, so that more
// tokens bring no more of any bound.
type subject struct {
	grant   *grant.Grant
	rule    int       // the last rule that one of its tokens matched
	issued  time.Time // of its newest token
	expires time.Time // of its longest-lived token
	timer   *time.Timer
	end     func(cause error) // needs Verifier.mu
}

// grantOf needs v.mu. A full provider refuses a newcomer, because making room
// would cut off another subject and hand it fresh bounds.
func (v *Verifier) grantOf(p *pass) (*grant.Grant, error) {
	subjects := p.provider.subjects
	s := subjects[p.subject]
	switch {
	case s == nil && len(subjects) >= p.provider.MaxSubjects:
		return nil, v.full(p.provider)
	case s == nil:
		s = v.start(p)
	case s.mappedAs(p):
		s.extend(p, v.now())
	case p.issued.After(s.issued):
		s.end(errRemapped)
		s = v.start(p)
	default:
		return nil, refuse("its subject is using a token with another upstream, policy or labels; get a new token")
	}
	return s.grant, nil
}

func (v *Verifier) full(p *provider) error {
	err := fmt.Errorf("identity.%s.max_subjects is reached: %d subjects have a token in use", p.Name, len(p.subjects))
	if v.now().Sub(p.warned) > time.Minute {
		p.warned = v.now()
		v.log.Warn("new subjects are refused", "error", err)
	}
	return err
}

func (v *Verifier) start(p *pass) *subject {
	ctx, cancel := context.WithCancelCause(context.Background())
	rule, subjects, name := p.provider.Rules[p.rule], p.provider.subjects, p.subject
	who := grant.Subject{Provider: p.provider.Name, Issuer: p.provider.Issuer, Name: name}
	s := &subject{grant: who.Grant(ctx, rule.Upstream, rule.Policy, p.labels), rule: p.rule, issued: p.issued, expires: p.expires}
	s.end = func(cause error) {
		s.timer.Stop()
		delete(subjects, name)
		cancel(cause)
	}
	s.timer = time.AfterFunc(s.expires.Sub(v.now()), func() { v.expire(s) })
	subjects[name] = s
	return s
}

func (v *Verifier) expire(s *subject) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch left := s.expires.Sub(v.now()); {
	case s.grant.Context().Err() != nil:
	case left > 0:
		s.timer.Reset(left)
	default:
		s.end(errExpired)
	}
}

func (s *subject) mappedAs(p *pass) bool {
	rule := p.provider.Rules[p.rule]
	return s.grant.Upstream == rule.Upstream && s.grant.Policy == rule.Policy && maps.Equal(s.grant.Labels, p.labels)
}

func (s *subject) extend(p *pass, now time.Time) {
	s.rule = max(s.rule, p.rule)
	if p.issued.After(s.issued) {
		s.issued = p.issued
	}
	if p.expires.After(s.expires) {
		s.expires = p.expires
		s.timer.Reset(s.expires.Sub(now))
	}
}

// remap keeps the labels that came from claims.
func (s *subject) remap(rule config.ClaimRule) {
	labels := map[string]string{}
	maps.Copy(labels, rule.Labels)
	for label := range rule.ClaimLabels {
		labels[label] = s.grant.Labels[label]
	}
	s.grant = s.grant.Remap(rule.Policy, labels)
}
