// Package acts carries administrative acts from any process to the audit log,
// which has one writer, through a queue in the store.
package acts

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	space         = "acts"
	formatVersion = 1
)

type queued struct {
	Version int       `json:"version"`
	Act     audit.Act `json:"act"`
}

var codec = store.Codec[queued]{Noun: "administrative act", Newest: formatVersion, FormatOf: func(q *queued) int { return q.Version }}

// Post queues an act. One without a time was done now.
func Post(ctx context.Context, s *store.Store, act audit.Act) error {
	if act.Time.IsZero() {
		act.Time = time.Now()
	}
	value := rawjson.Encode(queued{formatVersion, act})
	key := fmt.Sprintf("%020d-%s", act.Time.UnixNano(), rand.Text())
	return s.Update(ctx, space, func(tx store.Tx) error { return tx.Put(key, value) })
}

// Drain moves the queue to the log, oldest first. An empty queue costs one read.
// An act leaves the queue only once it is written, so a crash may repeat one.
// One that cannot be read stays and is reported, but holds up no other.
// Calls for one log must not overlap; among replicas, each act goes to one log.
func Drain(ctx context.Context, s *store.Store, log *audit.Log) error {
	queue, err := s.List(ctx, space, "")
	if err != nil || len(queue) == 0 {
		return err
	}
	if err := log.Err(); err != nil {
		return err // trying would count these acts among the records that were lost
	}
	var unreadable error
	for _, key := range slices.Sorted(maps.Keys(queue)) {
		if strings.HasPrefix(key, claimPrefix) {
			continue
		}
		if q, err := codec.Decode(queue[key], nil); err != nil {
			unreadable = errors.Join(unreadable, err)
		} else if err := move(ctx, s, log, key, &q.Act); err != nil {
			return errors.Join(unreadable, err)
		}
	}
	return unreadable
}

func move(ctx context.Context, s *store.Store, log *audit.Log, key string, act *audit.Act) error {
	if mine, err := claim(ctx, s, key); !mine {
		return err
	}
	if err := log.Note(act); err != nil {
		return err
	}
	// Giving up between the two steps would repeat the act.
	return s.Update(context.WithoutCancel(ctx), space, func(tx store.Tx) error {
		return errors.Join(tx.Delete(key), tx.Delete(claimPrefix+key))
	})
}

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
