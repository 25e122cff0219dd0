package handle

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// timeKey sorts as times do, with the zero time, which is never, last.
func timeKey(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.UTC().Format("20060102T150405.000000000")
}

// indexKeys is where h is found by its expiry and by its process.
func (h *Handle) indexKeys() (keys []string) {
	entry := timeKey(h.Expires) + "/" + h.ID
	if !h.Expires.IsZero() {
		keys = append(keys, h.kindKey(expiryPrefix)+entry)
	}
	if h.Process != "" {
		keys = append(keys, processPrefix+h.Process+"/"+entry)
	}
	return keys
}

func unindex(tx store.Tx, h *Handle) (err error) {
	for _, key := range h.indexKeys() {
		err = errors.Join(err, tx.Delete(key))
	}
	return err
}

// putRecord writes h, its index entries and the totals, but not its names. A
// handle's grant and weights never change, so only a new one is added to totals.
func putRecord(tx store.Tx, h *Handle) error {
	old, err := decode(tx.Get(h.key()))
	if err != nil {
		return err
	}
	if old == nil {
		err = errors.Join(fence(tx, h), addToTotals(tx, h, 1))
	} else {
		err = unindex(tx, old)
	}
	err = errors.Join(err, tx.Put(h.key(), rawjson.Encode(record{format, *h})))
	for _, key := range h.indexKeys() {
		err = errors.Join(err, tx.Put(key, []byte(h.key())))
	}
	return err
}

func put(tx store.Tx, h *Handle) error {
	err := putRecord(tx, h)
	for _, id := range h.IDs {
		err = errors.Join(err, tx.Put(h.nameKey(id), []byte(h.key())))
	}
	return err
}

// remove goes by the stored handle, since a caller's copy may be out of date or gone.
func (r *Registry) remove(tx store.Tx, key string) error {
	h, err := decode(tx.Get(key))
	if h == nil {
		return err
	}
	for _, id := range h.IDs {
		holder, err := tx.Get(h.nameKey(id))
		if string(holder) == key {
			err = errors.Join(tx.Delete(h.nameKey(id)), r.noteEnding(tx, h, id))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(unindex(tx, h), addToTotals(tx, h, -1), tx.Delete(key))
}

// removeBatch removes the first handles in a range of an index, and reports
// whether there may be more. It does not wait for a writer if there are none.
func (r *Registry) removeBatch(ctx context.Context, from, before string) (more bool, _ error) {
	if found, err := r.Store.Draft(ctx, space).Range(from, before, 1); len(found) == 0 {
		return false, err
	}
	err := r.update(ctx, func(tx store.Tx) (err error) {
		more, err = r.removeRange(tx, from, before, batch)
		return err
	})
	return more, err
}

func (r *Registry) removeRange(tx store.Tx, from, before string, limit int) (more bool, _ error) {
	entries, err := tx.Range(from, before, limit)
	for entry, key := range entries {
		// Deleting the entry itself ensures progress even if it leads nowhere.
		if err := errors.Join(r.remove(tx, string(key)), tx.Delete(entry)); err != nil {
			return false, err
		}
	}
	return len(entries) == limit, err
}
