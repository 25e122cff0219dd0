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

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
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

// Post queues an act. One without a time was done now.
func Post(ctx context.Context, s *store.Store, act audit.Act) error {
	if act.Time.IsZero() {
		act.Time = time.Now()
	}
	value, err := json.Marshal(queued{formatVersion, act}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%020d-%s", act.Time.UnixNano(), rand.Text())
	return s.Update(ctx, space, func(tx store.Tx) error { return tx.Put(key, value) })
}

// Drain moves the queue to the log, oldest first. An empty queue costs one read.
// An act leaves the queue only once it is written, so a crash may repeat one.
// Calls for one log must not overlap; among replicas, each act goes to one log.
func Drain(ctx context.Context, s *store.Store, log *audit.Log) error {
	queue, err := s.List(ctx, space, "")
	if err != nil || len(queue) == 0 {
		return err
	}
	if err := log.Err(); err != nil {
		return err // trying would count these acts among the records that were lost
	}
	for _, key := range slices.Sorted(maps.Keys(queue)) {
		if strings.HasPrefix(key, claimPrefix) {
			continue
		}
		if mine, err := claim(ctx, s, key); err != nil {
			return err
		} else if !mine {
			continue
		}
		if err := note(log, queue[key]); err != nil {
			return err
		}
		// Giving up between the two steps would repeat the act.
		if err := s.Update(context.WithoutCancel(ctx), space, func(tx store.Tx) error {
			return errors.Join(tx.Delete(key), tx.Delete(claimPrefix+key))
		}); err != nil {
			return err
		}
	}
	return nil
}

func note(log *audit.Log, value []byte) error {
	var q queued
	err := json.Unmarshal(value, &q)
	if q.Version > formatVersion {
		return fmt.Errorf("a queued act has format version %d, and this toolgate reads up to %d: upgrade toolgate", q.Version, formatVersion)
	}
	if err != nil {
		return fmt.Errorf("a queued act is damaged: %w", err)
	}
	return log.Note(&q.Act)
}
