package server

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// badTokenInterval is how often one kind of refused token gets a record. Anyone can
// send such requests, so they must not fill the log.
const badTokenInterval = time.Minute

// badTokens counts refused tokens for the audit log. The first of a kind is recorded
// at once, and those that follow together.
type badTokens struct {
	mu    sync.Mutex
	kinds map[badTokenKind]*badTokenCount
}

// badTokenKind has a grant only if the token once was that grant's, so their number is bounded.
type badTokenKind struct{ code, grant string }

type badTokenCount struct {
	recorded time.Time
	since    int64
	client   string // of the latest
	reason   string
}

// noteBadToken takes the error of an authentication, and heeds it if it blames the token.
func (s *Server) noteBadToken(r *http.Request, err error) {
	if !errors.Is(err, grant.ErrBadToken) {
		return
	}
	kind := badTokenKind{code: "bad_token"}
	if ended, ok := errors.AsType[grant.Ended](err); ok {
		kind = badTokenKind{ended.Status, ended.Grant}
	}
	s.metrics.TokenRefused(kind.code)
	client := s.Config().ClientAddress(r.RemoteAddr, r.Header["X-Forwarded-For"])
	if first := s.badTokens.add(kind, client, err.Error(), time.Now()); first != nil {
		s.recordBadTokens(first)
	}
}

func (s *Server) recordBadTokens(records ...*audit.Decision) {
	for _, d := range records {
		_ = s.audit.Decide(d) // the log reports its own failure
	}
}

// add returns the record to write now, if there is one.
func (b *badTokens) add(kind badTokenKind, client, reason string, now time.Time) *audit.Decision {
	b.mu.Lock()
	defer b.mu.Unlock()
	if count := b.kinds[kind]; count != nil {
		count.since, count.client, count.reason = count.since+1, client, reason
		return nil
	}
	if b.kinds == nil {
		b.kinds = map[badTokenKind]*badTokenCount{}
	}
	b.kinds[kind] = &badTokenCount{now, 1, client, reason}
	return b.kinds[kind].take(kind, now)
}

// due is the records of the kinds whose interval ended before now.
func (b *badTokens) due(now time.Time) (records []*audit.Decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for kind, count := range b.kinds {
		switch {
		case now.Sub(count.recorded) < badTokenInterval:
		case count.since == 0:
			delete(b.kinds, kind)
		default:
			records = append(records, count.take(kind, now))
		}
	}
	return records
}

func (c *badTokenCount) take(kind badTokenKind, now time.Time) *audit.Decision {
	d := &audit.Decision{Grant: kind.grant, Decision: audit.Deny, Code: kind.code, Reason: c.reason, Client: c.client, Count: c.since}
	c.recorded, c.since = now, 0
	return d
}
