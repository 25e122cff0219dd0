package admin

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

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
		if l, unreadable := decodeLink(text); err == nil && unreadable == nil && !now.Before(l.Expires) {
			err = tx.Delete(key)
		}
	}
	return err
}

func decodeLink(text []byte) (l link, err error) {
	if err = json.Unmarshal(text, &l); err == nil && l.Format != linkFormat {
		err = fmt.Errorf("the link has format %d, from another version of toolgate; make one with the gateway's version", l.Format)
	}
	return l, err
}

// redeemLink uses a link up.
func redeemLink(ctx context.Context, s *store.Store, secret string, now time.Time) (l link, err error) {
	spent := failf(http.StatusUnauthorized, "this link has been used or has expired; run 'toolgate console' for a new one")
	// A read comes first, so that strangers cannot hold the store's write lock.
	if text, err := s.Get(ctx, linkSpace, hash(secret)); err != nil {
		return l, err
	} else if text == nil {
		return l, spent
	}
	err = s.Update(ctx, linkSpace, func(tx store.Tx) error {
		text, err := tx.Get(hash(secret))
		if err != nil {
			return err
		} else if text == nil {
			return spent
		}
		if l, err = decodeLink(text); err != nil {
			return err
		} else if !now.Before(l.Expires) {
			return spent
		}
		return tx.Delete(hash(secret))
	})
	return l, err
}
