package handle

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	maxPerGrant = 1000
	// unknownLife is how long a create with an unknown outcome keeps its place,
	// where the policy gives no lifetime.
	unknownLife = 24 * time.Hour
)

// Caller is who makes a call, and where it goes.
type Caller struct {
	Grant, GrantID string
	Upstream       string
	Process        string        // empty if the upstream is not a process of ours
	Timeout        time.Duration // how long the call may take
}

// Claim is what a call would name and reserve. It holds nothing, so it can be dropped.
type Claim struct {
	Named *Handle // the first handle that the call names, if any; it must not be changed

	ticket Ticket
}

// Ticket is what an admitted call names and has reserved. It must be settled or cancelled.
type Ticket struct {
	registry *Registry
	caller   Caller
	parts    []part
	holding  bool // its names, in registry.busy
}

// part is one step with the handles that it concerns.
type part struct {
	*policy.Step
	handles []*Handle
}

// denied carries a denial out of a transaction, which undoes it.
type denied struct{ *policy.Denial }

func (d denied) Error() string { return d.Reason }

func deny(code policy.Code, rule, format string, args ...any) error {
	return denied{&policy.Denial{Code: code, Rule: rule, Reason: fmt.Sprintf(format, args...)}}
}

func splitDenial(err error) (*policy.Denial, error) {
	if d, ok := errors.AsType[denied](err); ok {
		return d.Denial, nil
	}
	return nil, err
}

// Check finds whether the caller owns what the steps name, and has room for what
// they would create or add. It writes nothing, so a denied call waits for no writer.
func (r *Registry) Check(ctx context.Context, caller Caller, steps []policy.Step) (*Claim, *policy.Denial, error) {
	c := &Claim{ticket: Ticket{registry: r, caller: caller, parts: make([]part, len(steps))}}
	t := &c.ticket
	for i := range steps {
		t.parts[i].Step = &steps[i]
	}
	err := c.resolve(ctx)
	if err == nil && t.reserves() {
		err = t.tryOnDraft(ctx)
	}
	if err != nil {
		denial, err := splitDenial(err)
		return nil, denial, err
	}
	return c, nil, nil
}

// Reserves reports whether Commit writes to the store.
func (c *Claim) Reserves() bool { return c != nil && c.ticket.reserves() }

// Commit holds the names and reserves, all or nothing. It can be called once. It
// checks again, because a handle may have ended before its name was held.
func (c *Claim) Commit(ctx context.Context) (*Ticket, *policy.Denial, error) {
	t := &c.ticket
	t.registry.busy.add(t.parts, 1)
	t.holding = true
	var err error
	if t.reserves() {
		err = t.commit(ctx)
	} else {
		err = t.confirm(t.finder(ctx))
	}
	if err != nil {
		t.dropNames()
		denial, err := splitDenial(err)
		return nil, denial, err
	}
	return t, nil, nil
}

func (t *Ticket) reserves() bool {
	return slices.ContainsFunc(t.parts, func(c part) bool { return c.Reserves() })
}

// tryOnDraft does what commit would. An expired handle counts until it is swept, so
// in both a denial stands only once none is left.
func (t *Ticket) tryOnDraft(ctx context.Context) error {
	for limit := batch; ; limit *= 2 {
		draft := t.registry.Store.Draft(ctx, space)
		old, err := formatOneKeys(draft)
		if err = errors.Join(err, migrateHandles(draft, old)); err != nil {
			return err
		}
		more, err := t.sweep(func(from, before string) (bool, error) { return t.registry.removeRange(draft, from, before, limit) })
		if err == nil {
			err = t.reserve(draft)
		}
		if denial, _ := splitDenial(err); denial == nil || !more {
			return err
		}
	}
}

func (t *Ticket) commit(ctx context.Context) error {
	r := t.registry
	if err := r.migrate(ctx); err != nil {
		return err
	}
	for {
		more, err := t.sweep(func(from, before string) (bool, error) { return r.removeBatch(ctx, from, before) })
		if err == nil {
			err = r.update(ctx, t.reserve)
		}
		if denial, _ := splitDenial(err); denial == nil || !more {
			return err
		}
	}
}

// sweep removes some expired handles of each kind that the call creates, and
// reports whether there may be more.
func (t *Ticket) sweep(remove func(from, before string) (more bool, _ error)) (more bool, _ error) {
	for _, c := range t.parts {
		if c.Role != policy.Create {
			continue
		}
		prefix := t.place(c.Kind).kindKey(expiryPrefix)
		left, err := remove(prefix, prefix+timeKey(t.registry.Now()))
		if err != nil {
			return false, err
		}
		more = more || left
	}
	return more, nil
}

// place is a handle of that kind as the caller would create it, without ids.
func (t *Ticket) place(kind *policy.Kind) *Handle {
	h := &Handle{Kind: kind.Name, Grant: t.caller.Grant, GrantID: t.caller.GrantID, Upstream: t.caller.Upstream}
	if kind.InProcess {
		h.Process = t.caller.Process
	}
	return h
}

func (t *Ticket) owns(h *Handle) bool {
	return h != nil && h.GrantID == t.caller.GrantID && h.State == Live && !h.expired(t.registry.Now())
}

// finder gives the handle that answers to an id where the caller would look for it, or nil.
type finder func(kind *policy.Kind, id string) (*Handle, error)

func (t *Ticket) finder(ctx context.Context) finder {
	return func(kind *policy.Kind, id string) (*Handle, error) { return t.find(ctx, kind, id) }
}

func (c *Claim) resolve(ctx context.Context) error {
	return c.ticket.eachNamed(c.ticket.finder(ctx), func(p *part, h *Handle) bool {
		if c.Named == nil {
			c.Named = h
		}
		if !p.has(h) {
			p.handles = append(p.handles, h)
		}
		return true
	})
}

// confirm refuses even a newer handle of the caller's under the same name, since the call was judged by the old one.
func (t *Ticket) confirm(find finder) error { return t.eachNamed(find, (*part).has) }

func (c *part) has(h *Handle) bool {
	return slices.ContainsFunc(c.handles, func(other *Handle) bool { return other.ID == h.ID })
}

// eachNamed denies unless every handle that the call names is the caller's, and is accepted.
func (t *Ticket) eachNamed(find finder, accept func(*part, *Handle) bool) error {
	for i := range t.parts {
		c := &t.parts[i]
		if c.Role == policy.Create {
			continue
		}
		for _, id := range c.IDs {
			h, err := find(c.Kind, id)
			if err != nil {
				return err
			}
			if !t.owns(h) || !accept(c, h) {
				return deny(policy.NotOwner, c.Rule, "you have no %s %s. Use one that you created and that is still alive, or create one.", c.Kind.Name, c.Quote(id))
			}
		}
	}
	return nil
}

func (t *Ticket) reserve(tx store.Tx) error {
	err := t.confirm(func(kind *policy.Kind, id string) (*Handle, error) { return lookUp(tx, t.place(kind), id) })
	if err != nil {
		return err
	}
	for i := range t.parts {
		switch c := &t.parts[i]; c.Role {
		case policy.Create:
			err = t.reserveCreation(tx, c)
		case policy.Extend:
			err = shiftExpiry(tx, c, c.Duration)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shiftExpiry extends before the call, so that parallel calls cannot pass
// max_lifetime together. A negative shift takes that back.
func shiftExpiry(tx store.Tx, c *part, by time.Duration) error {
	for _, named := range c.handles {
		h, err := decode(tx.Get(named.key()))
		if err != nil {
			return err
		}
		if h == nil || h.Expires.IsZero() {
			continue
		}
		if h.Expires = h.Expires.Add(by); h.Expires.Year() > 9000 {
			return deny(policy.ArgumentDenied, c.Rule, "this %s cannot be extended any further.", c.Kind.Name)
		}
		if by > 0 {
			err = checkLifetime(c.Kind, h.Expires.Sub(h.Created))
		}
		if err == nil {
			err = putRecord(tx, h) // not its ids, which may name a newer handle by now
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkLifetime(kind *policy.Kind, life time.Duration) error {
	switch {
	case kind.MaxLifetime == 0:
	case life == 0:
		return deny(policy.ArgumentDenied, kind.Rule+"/max_lifetime",
			"a %s may live for %.0f s in all, and this one would never expire. Ask for one that does.", kind.Name, kind.MaxLifetime.Seconds())
	case life > kind.MaxLifetime:
		return deny(policy.ArgumentDenied, kind.Rule+"/max_lifetime",
			"a %s may live for %.0f s in all, and this would make it %.0f s. Ask for less, or create a new one.", kind.Name, kind.MaxLifetime.Seconds(), life.Seconds())
	}
	return nil
}

func (t *Ticket) reserveCreation(tx store.Tx, c *part) error {
	h, now := t.place(c.Kind), t.registry.Now()
	h.ID, h.IDs, h.State, h.Weights = "h-"+strings.ToLower(rand.Text()[:16]), c.IDs, Creating, c.Weights
	h.Created, h.Expires = now, now.Add(t.caller.Timeout+lifeIfUnknown(c))
	if err := checkLifetime(c.Kind, c.Duration); err != nil {
		return err
	}
	if err := t.checkNames(tx, c, h); err != nil {
		return err
	}
	for _, limit := range append(slices.Clip(c.Kind.Caps), policy.Cap{Rule: c.Kind.Rule, Max: maxPerGrant}) {
		if err := checkCap(tx, limit, h); err != nil {
			return err
		}
	}
	if err := t.sweepEndings(tx, h); err != nil {
		return err
	}
	c.handles = []*Handle{h}
	return put(tx, h)
}

func lifeIfUnknown(c *part) time.Duration { return cmp.Or(c.Duration, unknownLife) }

// checkNames also refuses a name that equals another handle's id, which a server
// would look up first.
func (t *Ticket) checkNames(tx store.Tx, c *part, h *Handle) error {
	for _, id := range h.IDs {
		kept, err := t.keptForAnother(tx, h, id)
		if err != nil {
			return err
		}
		switch holder, err := lookUp(tx, h, id); {
		case err != nil:
			return err
		case holder == nil && t.registry.busy.has(h, id):
			return deny(policy.NotOwner, c.Rule, "a call that is still running uses the name %s. Choose another name for the %s.", c.Quote(id), h.Kind)
		case holder == nil && !kept:
		case holder != nil && holder.GrantID == h.GrantID:
			return deny(policy.ArgumentDenied, c.Rule, "you already have a %s %s. Use it, or choose another name.", h.Kind, c.Quote(id))
		default:
			return deny(policy.NotOwner, c.Rule, "the name %s is not yours to take. Choose another name for the %s.", c.Quote(id), h.Kind)
		}
	}
	return nil
}

func checkCap(tx store.Tx, limit policy.Cap, wanted *Handle) error {
	asked, scope := int64(1), wanted.grantTotal()
	if limit.Weight != "" {
		asked = wanted.Weights[limit.Weight]
	}
	if limit.PerServer {
		scope = wanted.serverTotal()
	}
	held, err := readTotal(tx, scope)
	if err != nil || asked == 0 || held.atMost(limit.Weight, limit.Max-asked) {
		return err
	}
	holder, unit, advice := "this grant", "live "+wanted.Kind, "End one that you no longer need, or wait until one expires."
	if limit.PerServer {
		holder = "this server"
	}
	if limit.Weight != "" {
		unit = limit.Weight
	}
	if asked > limit.Max {
		advice = "This call alone asks for more than that, so waiting will not help."
	}
	return deny(policy.CapacityReached, limit.Rule, "%s may have at most %d at once (%s). %s", holder, limit.Max, unit, advice)
}
