package budget

import "context"

// Meter counts a message as it arrives. It is for one goroutine at a time, and
// costs nothing until the message is no longer small.
type Meter struct {
	Budget *Budget // with none, nothing is counted
	Owner  string
	// Wait bounds the wait for room. With none, a message that does not fit is refused at once.
	Wait context.Context
	// Paced makes a waiting message take turns with its owner's other ones.
	Paced bool

	hold *Hold
}

// Resize makes room for size bytes in all. It never fails to shrink.
func (m *Meter) Resize(size int64) error {
	if size <= Small || m.Budget == nil {
		m.Release()
		return nil
	}
	if m.hold == nil {
		m.hold = m.Budget.open(m.Owner, m.Paced)
	}
	if m.Wait != nil && size > m.hold.size {
		return m.hold.await(m.Wait, size)
	}
	limit := m.Budget.limit()
	m.Budget.mu.Lock()
	defer m.Budget.mu.Unlock()
	return m.hold.resize(size, limit)
}

// Take hands over the message's room, and readies the meter for the next.
func (m *Meter) Take() *Hold {
	h := m.hold
	m.hold = nil
	return h
}

// Release gives back the room that has not been taken.
func (m *Meter) Release() { m.Take().Release() }
