package handle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// migrate moves the handles of format 1, which had no totals or indexes, to their
// present keys. It precedes every write, because a gateway that writes format 1
// may still be running on the store. Such a gateway never writes the present
// keys, so it cannot make a total wrong.
func (r *Registry) migrate(ctx context.Context) error {
	old, err := formatOneKeys(r.Store.Draft(ctx, space))
	for keys := range slices.Chunk(old, batch) {
		if err := r.update(ctx, func(tx store.Tx) error { return migrateHandles(tx, keys) }); err != nil {
			return err
		}
	}
	return err
}

func formatOneKeys(tx store.Tx) ([]string, error) {
	stored, err := tx.List(formatOnePrefix)
	isFence := func(key string) bool { return strings.HasSuffix(key, "/") }
	return slices.DeleteFunc(slices.Collect(maps.Keys(stored)), isFence), err
}

func migrateHandles(tx store.Tx, keys []string) (err error) {
	for _, key := range keys {
		err = errors.Join(err, migrateHandle(tx, key))
	}
	return err
}

func migrateHandle(tx store.Tx, key string) error {
	h, err := decode(tx.Get(key))
	if h == nil {
		return err
	}
	for _, id := range h.IDs {
		holder, err := tx.Get(h.nameKey(id))
		if string(holder) == key {
			err = tx.Put(h.nameKey(id), []byte(h.key()))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(putRecord(tx, h), tx.Delete(key))
}

// fence leaves a record of the present format where format 1 has h's kind. A
// gateway that knows only format 1 then denies creates, rather than count no handles.
// The first time, it also puts in order the endings that such a gateway left.
func fence(tx store.Tx, h *Handle) error {
	key := h.kindKey(formatOnePrefix)
	if found, err := tx.Get(key); found != nil || err != nil {
		return err
	}
	prefix := h.endingKey("")
	left, err := endings.DecodeAll(tx.List(prefix))
	for key, e := range left {
		err = errors.Join(err, orderEnding(tx, h, strings.TrimPrefix(key, prefix), e.At))
	}
	return errors.Join(err, tx.Put(key, rawjson.Encode(map[string]int{"format": format})))
}
