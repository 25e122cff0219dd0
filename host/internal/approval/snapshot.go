package approval

import "context"

// snapshot is every request, as of a version of the space or later. It is never changed.
type snapshot struct {
	version int64
	byID    map[string]*record
}

// snapshot costs one read of the version unless the space has changed.
func (d *Desk) snapshot(ctx context.Context) (*snapshot, error) {
	version, err := d.Store.Version(ctx, space)
	if err != nil {
		return nil, err
	}
	if s := d.latest.Load(); s != nil && s.version == version {
		return s, nil
	}
	records, err := codec.DecodeValues(d.Store.List(ctx, space, requestPrefix))
	if err != nil {
		return nil, err
	}
	s := &snapshot{version, make(map[string]*record, len(records))}
	for _, r := range records {
		s.byID[r.ID] = r
	}
	d.latest.Store(s)
	return s, nil
}

// keyOf is where a request is or was stored, or "". A request never moves, so an old snapshot will do.
func (d *Desk) keyOf(ctx context.Context, id string) (string, error) {
	if s := d.latest.Load(); s != nil && s.byID[id] != nil {
		return s.byID[id].Key, nil
	}
	s, err := d.snapshot(ctx)
	if err != nil || s.byID[id] == nil {
		return "", err
	}
	return s.byID[id].Key, nil
}
