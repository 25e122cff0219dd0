package grant

import (
	"context"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// checkStore freezes a store that may lack revocations, and gives a new one its identity.
func (d *Directory) checkStore(tx store.Tx) (*Freeze, error) {
	d.marking.Lock()
	defer d.marking.Unlock()
	doubt, identified, err := d.marker.Check(tx)
	if err == nil && doubt == "" && !identified {
		doubt, err = d.checkUnidentified(tx)
	}
	if err != nil || doubt == "" && identified {
		return nil, err
	}
	if err := d.marker.Renew(tx); err != nil || doubt == "" {
		return nil, err
	}
	f := doubtFreeze(doubt)
	return f, putFreeze(tx, f)
}

func doubtFreeze(reason string) *Freeze {
	return &Freeze{Scope: Scope{Restored: true}, Since: time.Now().UTC(), By: "gateway", Reason: reason}
}

// checkUnidentified is for a data folder with no note of its store. A gateway that
// ran there recorded each grant that has a token file.
func (d *Directory) checkUnidentified(tx store.Tx) (doubt string, _ error) {
	stored, err := tx.List("")
	if err != nil || !d.options.Used || len(stored) > 0 {
		return "", err
	}
	for _, g := range d.options.Declared {
		if !missing(g.TokenFile) {
			return store.FoundEmpty, nil
		}
	}
	return "", nil
}

func (d *Directory) noteFrozen(f *Freeze) {
	d.marking.Lock()
	d.marker.Renewed()
	d.marking.Unlock()
	if d.options.Froze != nil {
		d.options.Froze(f)
	}
}

// observe reports whether the records are those of the store that was last seen, or of its successor.
func (d *Directory) observe(stored map[string][]byte) (sound bool, _ error) {
	d.marking.Lock()
	defer d.marking.Unlock()
	tx := store.InMemory(stored)
	if doubt, identified, err := d.marker.Check(tx); err != nil || doubt != "" || !identified {
		return false, err
	}
	return true, d.marker.Observe(tx)
}

// saveMarker leaves word of unsaved changes, so that a gateway which stops now comes up frozen.
func (d *Directory) saveMarker() {
	d.marking.Lock()
	defer d.marking.Unlock()
	write := d.marker.Save
	if d.hasUnsaved() {
		write = d.marker.MarkUnsaved
	}
	if err := write(); err != nil {
		d.options.Log.Debug("the note of the store was not written", "error", err) // the next poll tries again
	}
}

// Verify freezes the store if it may lack revocations, as any change would.
func (d *Directory) Verify(ctx context.Context) error {
	d.turn.Lock()
	defer d.turn.Unlock()
	if err := d.update(ctx, func(store.Tx) error { return nil }); err != nil {
		return err
	}
	return d.refresh(ctx)
}

// checkFile freezes a gateway whose embedded store was removed or replaced under it,
// since what it writes from now on is lost.
func (d *Directory) checkFile() {
	lost := d.options.Store.Lost()
	if lost == nil {
		return
	}
	f := doubtFreeze(lost.Error())
	d.mu.Lock()
	first := d.orphaned == nil
	if first {
		d.orphaned = f
		_ = d.publish(d.stored, d.current.Load().checked) // these records were in force already
	}
	d.mu.Unlock()
	if first {
		d.announce()
		d.noteFrozen(f)
	}
}
