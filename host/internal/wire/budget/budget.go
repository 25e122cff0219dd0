// Package budget bounds the bytes of requests and replies that the gateway holds
// at once. No owner may hold more than half of them.
package budget

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Small is the size up to which a message is not counted, and so never refused:
// cancellations, answers and most calls get through a full budget. It is less than
// the stream that carries the message costs, and other bounds limit the streams.
const Small = 16 << 10

// Budget is safe for concurrent use.
type Budget struct {
	limit func() int64

	mu       sync.Mutex
	held     int64
	accounts map[string]*account // only those with a hold
	changed  chan struct{}       // made by a waiter; closed when it may be able to go on
}

// account is what one owner holds.
type account struct {
	owner   string
	holds   int
	held    int64
	running int64     // of held: the requests of running calls
	paced   int64     // of held: the replies that take turns
	line    []*Hold   // of those replies; the first has the turn
	stuck   time.Time // when a reply first found no room, if no client has read since
}

// Hold is the room for one message. A nil Hold is that of a small one.
type Hold struct {
	budget  *Budget
	account *account // nil once released
	size    int64
	running bool
	paced   bool
	grown   time.Time // zero while it waits to grow
}

// New makes a Budget whose size is what limit returns at each moment.
func New(limit func() int64) *Budget {
	return &Budget{limit: limit, accounts: map[string]*account{}}
}

// Held is the bytes that are counted now.
func (b *Budget) Held() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held
}

// NoRoom is the error for a message that does not fit. It says why.
type NoRoom string

func (e NoRoom) Error() string { return string(e) }

func noRoom(format string, args ...any) error { return NoRoom(fmt.Sprintf(format, args...)) }

// Delivered notes that a client of the owner is reading, so that room will come.
func (b *Budget) Delivered(owner string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.accounts[owner]; a != nil {
		a.stuck = time.Time{}
	}
}

func (b *Budget) open(owner string, paced bool) *Hold {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := &Hold{budget: b, paced: paced}
	h.join(owner)
	return h
}

// Release gives the room back. It may be called twice.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	if h.account != nil {
		h.leave()
	}
}

// MoveTo makes the hold another owner's, if that one has room for it now. Either
// way, it must still be released.
func (h *Hold) MoveTo(owner string) error {
	if h == nil {
		return nil
	}
	b, limit := h.budget, h.budget.limit()
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.account.owner == owner {
		return nil
	}
	size := h.size
	h.leave()
	h.join(owner)
	return h.resize(size, limit)
}

// run counts the hold as a running call's request. Those stay within half of their
// owner's share, or else they could hold the room that their own replies need.
func (h *Hold) run() error {
	limit := h.budget.limit()
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	a := h.account
	if a.running > 0 && a.running+h.size > limit/4 {
		return noRoom("this grant's running requests would pass a quarter of bounds.buffered, %d bytes, and leave no room for their replies", limit)
	}
	a.running, h.running = a.running+h.size, true
	return nil
}

// The caller of each method below holds the lock.

func (h *Hold) join(owner string) {
	if h.account = h.budget.accounts[owner]; h.account == nil {
		h.account = &account{owner: owner}
		h.budget.accounts[owner] = h.account
	}
	h.account.holds++
}

func (h *Hold) leave() {
	a := h.account
	h.add(-h.size)
	a.line = slices.DeleteFunc(a.line, func(other *Hold) bool { return other == h })
	if a.holds--; a.holds == 0 {
		delete(h.budget.accounts, a.owner)
	}
	h.account = nil
	h.budget.wake()
}

func (h *Hold) resize(size, limit int64) error {
	switch more := size - h.size; {
	case more <= 0:
		h.budget.wake()
	case size > limit/2:
		return noRoom("it is larger than half of bounds.buffered, %d bytes, which is all that one grant may hold", limit)
	case h.account.held+more > limit/2:
		return noRoom("this grant's requests and unread replies would pass half of bounds.buffered, %d bytes", limit)
	case h.budget.held+more > limit:
		return noRoom("the requests and replies of all grants would pass bounds.buffered, %d bytes", limit)
	}
	h.add(size - h.size)
	return nil
}

func (h *Hold) add(bytes int64) {
	h.size += bytes
	h.account.held += bytes
	h.budget.held += bytes
	if h.running {
		h.account.running += bytes
	}
	if h.paced {
		h.account.paced += bytes
	}
}

func (b *Budget) wake() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
