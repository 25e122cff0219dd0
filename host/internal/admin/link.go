package admin

import (
	"crypto/rand"
	"net/http"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

// linkLifetime is how long a sign-in link waits to be used.
const linkLifetime = 5 * time.Minute

// NewLink is a URL that signs who in, once. The secret is in the fragment, which
// reaches no log, no proxy and no link preview.
func (a *API) NewLink(listenerURL, who string, onlyReads bool) ops.Link {
	secret, holder := rand.Text(), identity{Who: who, Role: administrator, Expires: a.Now().Add(linkLifetime)}
	if onlyReads {
		holder.Role = readOnly
	}
	a.links.begin(holder, secret)
	return ops.Link{URL: listenerURL + "/#signin=" + secret, Expires: holder.Expires.UTC().Truncate(time.Second)}
}

// redeemLink uses a link up.
func (a *API) redeemLink(secret string) (identity, error) {
	holder := a.links.end(secret)
	if holder.Role == anyone || !a.Now().Before(holder.Expires) {
		return identity{}, failf(http.StatusUnauthorized, "this link has been used or has expired; run 'toolgate console' for a new one")
	}
	return holder, nil
}
