package handle

import (
	"sync"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

// busyNames counts the calls under way that name each id. Such an id cannot be
// claimed even once its handle has ended, or the call could land on the new one.
type busyNames struct {
	mu    sync.Mutex
	calls map[string]int
}

func (b *busyNames) add(keys []string, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls == nil {
		b.calls = map[string]int{}
	}
	for _, key := range keys {
		if b.calls[key] += n; b.calls[key] == 0 {
			delete(b.calls, key)
		}
	}
}

func (b *busyNames) has(key string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[key] > 0
}

func (t *Ticket) holdNames() {
	for _, c := range t.parts {
		if c.Role == policy.Create || len(c.handles) == 0 {
			continue
		}
		for _, id := range c.IDs {
			t.held = append(t.held, c.handles[0].nameKey(id))
		}
	}
	t.registry.busy.add(t.held, 1)
}

func (t *Ticket) dropNames() {
	t.registry.busy.add(t.held, -1)
	t.held = nil
}
