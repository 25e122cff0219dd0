package grant

import "fmt"

var errSuperseded = fmt.Errorf("%w: its grant was rotated or removed", ErrBadToken)

// Fingerprint changes with the grant's token, and cannot be used in its place.
func (g *Grant) Fingerprint() string { return hashToken(g.hash) }

// Resume finds the grant behind a credential that was issued in exchange for the
// grant's token, as long as that token would work. Its errors are Authenticate's.
func (d *Directory) Resume(id, fingerprint string) (*Grant, error) {
	v := d.current.Load()
	if !v.trusted() {
		return nil, errUnavailable
	}
	g := v.byID[id]
	if g == nil || g.Fingerprint() != fingerprint {
		return nil, errSuperseded
	}
	if err := g.refusal(); err != nil {
		return nil, err
	}
	return g, nil
}
