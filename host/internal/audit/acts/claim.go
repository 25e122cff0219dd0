package acts

import (
	"context"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	claimPrefix = "claim/"
	// claimFor is how long an act is left to a replica that may have died.
	claimFor = time.Minute
)

// claim reports whether the act is still queued and is this caller's to write.
func claim(ctx context.Context, s *store.Store, key string) (mine bool, err error) {
	if !s.Shared() {
		return true, nil // the audit log's lock admits one drainer
	}
	err = s.Update(ctx, space, func(tx store.Tx) error {
		mine = false
		act, err := tx.Get(key)
		if act == nil || err != nil {
			return err
		}
		held, err := tx.Get(claimPrefix + key)
		if err != nil {
			return err
		}
		if since, err := time.Parse(time.RFC3339, string(held)); err == nil && time.Since(since).Abs() < claimFor {
			return nil
		}
		mine = true
		return tx.Put(claimPrefix+key, []byte(time.Now().UTC().Format(time.RFC3339)))
	})
	return mine && err == nil, err
}
