package admin

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// LinkLifetime is how long a sign-in link waits to be used.
const LinkLifetime = 5 * time.Minute

const (
	linkSpace  = "console-links"
	linkFormat = 1
)

// link is stored under its secret's hash.
type link struct {
	Format  int       `json:"format"`
	Who     string    `json:"who"`
	Role    role      `json:"role"`
	Expires time.Time `json:"expires"`
}

var links = store.Codec[link]{Noun: "sign-in link", Newest: linkFormat, FormatOf: func(l *link) int { return l.Format }}

// NewLink is a URL that signs who in, once. The secret is in the fragment, which
// reaches no log, no proxy and no link preview.
func NewLink(ctx context.Context, s *store.Store, listenerURL, who string, onlyReads bool, now time.Time) (string, error) {
	secret, made := rand.Text(), link{linkFormat, who, administrator, now.Add(LinkLifetime)}
	if onlyReads {
		made.Role = readOnly
	}
	err := s.Update(ctx, linkSpace, func(tx store.Tx) error {
		if err := dropExpiredLinks(tx, now); err != nil {
			return err
		}
		return tx.Put(hash(secret), wire.Encode(made))
	})
	return listenerURL + "/#signin=" + secret, err
}

func dropExpiredLinks(tx store.Tx, now time.Time) error {
	stored, err := tx.List("")
	for key, text := range stored {
		if l, unreadable := links.Decode(text, nil); err == nil && unreadable == nil && !now.Before(l.Expires) {
			err = tx.Delete(key)
		}
	}
	return err
}

// redeemLink uses a link up.
func redeemLink(ctx context.Context, s *store.Store, secret string, now time.Time) (l *link, err error) {
	spent := failf(http.StatusUnauthorized, "this link has been used or has expired; run 'toolgate console' for a new one")
	// A read comes first, so that strangers cannot hold the store's write lock.
	if text, err := s.Get(ctx, linkSpace, hash(secret)); err != nil {
		return nil, err
	} else if text == nil {
		return nil, spent
	}
	err = s.Update(ctx, linkSpace, func(tx store.Tx) (err error) {
		if l, err = links.Decode(tx.Get(hash(secret))); err != nil {
			return err
		} else if l == nil || !now.Before(l.Expires) {
			return spent
		}
		return tx.Delete(hash(secret))
	})
	return l, err
}
