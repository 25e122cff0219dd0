package grant

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// pollEvery is how soon a gateway sees what another replica has changed.
const pollEvery = 250 * time.Millisecond

var errStopping = errors.New("the gateway is stopping")

// Follow records the declared grants in the store, generates their missing token
// files, and follows the store until Close.
func (d *Directory) Follow(ctx context.Context) error {
	if err := d.Declare(ctx, d.options.Declared); err != nil {
		return err
	}
	d.wake = make(chan chan struct{})
	ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.following.Go(func() { d.poll(ctx) })
	return nil
}

// Close stops following the store and ends every grant's context.
func (d *Directory) Close() {
	d.stop()
	d.following.Wait()
	d.sync(context.Background()) // a last try for what is unsaved
	d.mu.Lock()
	defer d.mu.Unlock()
	d.withdraw(errStopping)
}

func (d *Directory) poll(ctx context.Context) {
	ticks := time.Tick(pollEvery)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			d.sync(ctx)
		case done := <-d.wake:
			d.sync(ctx)
			close(done)
		}
	}
}

// awaitSync waits for one exchange with the store, but no longer than timeout.
func (d *Directory) awaitSync(timeout time.Duration) {
	done, expired := make(chan struct{}), time.After(timeout)
	select {
	case d.wake <- done:
	case <-expired:
		return
	}
	select {
	case <-done:
	case <-expired:
	}
}

// sync stores what is unsaved, and reads what others have changed.
func (d *Directory) sync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxStale)
	defer cancel()
	d.turn.Lock()
	defer d.turn.Unlock()
	if d.hasUnsaved() {
		_ = d.update(ctx, func(store.Tx) error { return nil }) // Unsaved reports a failure
	}
	before := d.current.Load()
	err := d.refresh(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err == nil && before.byHash == nil:
		d.options.Log.Info("the grants can be read again")
	case err != nil && before.byHash != nil && !before.trusted():
		d.options.Log.Error("cannot read the grants; refusing every request until that works again", "error", err)
		d.withdraw(errUnavailable)
	}
}

// refresh reads the store if it has changed. The caller holds turn.
func (d *Directory) refresh(ctx context.Context) error {
	d.checkFile()
	// The version is read first, so a write in between is seen again, not missed.
	version, err := d.options.Store.Version(ctx, Space)
	if err == nil && !d.confirm(version) {
		err = d.read(ctx, version)
	}
	if err == nil {
		d.saveMarker()
	}
	return err
}

// confirm reports whether the view is of that version, and if so trusts it afresh.
func (d *Directory) confirm(version int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := *d.current.Load()
	if v.byHash == nil || d.version != version {
		return false
	}
	v.checked = time.Now()
	d.current.Store(&v)
	return true
}

// read never puts a store in force that may lack revocations: it is frozen first.
func (d *Directory) read(ctx context.Context, version int64) error {
	stored, err := d.options.Store.List(ctx, Space, "")
	if err != nil {
		return err
	}
	if sound, err := d.observe(stored); err != nil {
		return err
	} else if !sound {
		return d.redeclare(ctx, d.declarations().grants)
	}
	defer d.announce()
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.publish(stored, time.Now()); err != nil {
		return err
	}
	d.version = version
	return nil
}
