package grant

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// How long an operator waits for the store before a stop holds without it.
const (
	catchUpTimeout = 150 * time.Millisecond
	saveTimeout    = 450 * time.Millisecond
)

var errSlowStore = errors.New("the store has not answered yet")

// change edits the grants and freezes. It refuses before it writes, and is safe to run again.
type change func(tx store.Tx) error

// counted is a change whose loss would let an agent back in.
func counted(c change) change {
	return func(tx store.Tx) error {
		if err := c(tx); err != nil {
			return err
		}
		return store.CountChange(tx)
	}
}

// replay passes over a change that is refused by now, such as the revocation of a grant that is gone.
func replay(tx store.Tx, changes []change) error {
	for _, c := range changes {
		if err := c(tx); err != nil && !errors.As(err, new(Refusal)) {
			return err
		}
	}
	return nil
}

// commit stores a change, and then puts it in force.
func (d *Directory) commit(ctx context.Context, c change) error {
	d.turn.Lock()
	defer d.turn.Unlock()
	if err := d.update(ctx, counted(c)); err != nil {
		return err
	}
	_ = d.refresh(ctx) // the change is stored, and the next poll tries again
	return nil
}

// enforce puts a change in force at once, and stores it when that is possible. Where
// no gateway follows the store, storing it is all that can be done.
func (d *Directory) enforce(ctx context.Context, c change) error {
	if d.wake == nil {
		err := d.commit(ctx, c)
		if err != nil && !errors.As(err, new(Refusal)) {
			return fmt.Errorf("nothing was changed, since no gateway runs to hold it and it cannot be stored: %w", err)
		}
		return err
	}
	d.awaitSync(catchUpTimeout) // the change may name what another replica has just made
	if err := d.hold(counted(c)); err != nil {
		return err
	}
	d.announce()
	d.awaitSync(saveTimeout)
	d.noteSlowStore()
	d.saveMarker()
	return nil
}

func (d *Directory) hold(c change) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	records, err := d.withUnsaved(d.stored)
	if err == nil {
		err = c(store.InMemory(records))
	}
	if err != nil {
		return err
	}
	d.unsaved = append(d.unsaved, c)
	return d.publish(d.stored, d.current.Load().checked)
}

func (d *Directory) noteSlowStore() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.unsaved) > 0 && d.saveErr == nil {
		d.saveErr = errSlowStore
	}
}

// Unsaved is why a revocation or a freeze that is in force could not be stored, or nil.
func (d *Directory) Unsaved() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.saveErr
}

func (d *Directory) hasUnsaved() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.unsaved) > 0
}

// update is the one way to write: it checks the store, and saves the unsaved
// changes ahead of c. The caller holds turn.
func (d *Directory) update(ctx context.Context, c change) error {
	d.mu.Lock()
	unsaved := d.unsaved
	d.mu.Unlock()
	var froze *Freeze
	err := d.options.Store.Update(ctx, Space, func(tx store.Tx) (err error) {
		if froze, err = d.checkStore(tx); err != nil {
			return err
		}
		if err := replay(tx, unsaved); err != nil {
			return err
		}
		return c(tx)
	})
	d.noteUpdate(len(unsaved), err)
	if err == nil && froze != nil {
		d.noteFrozen(froze)
	}
	return err
}

func (d *Directory) noteUpdate(saved int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if errors.As(err, new(Refusal)) || saved == 0 {
		return
	}
	if d.saveErr = err; err == nil {
		// Until the store is read again, the last reading must not lack them.
		stored := maps.Clone(d.stored)
		if replay(store.InMemory(stored), d.unsaved[:saved]) == nil {
			d.stored, d.unsaved = stored, d.unsaved[saved:]
		}
	}
}
