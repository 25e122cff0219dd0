package handle

import (
	"sync"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

// busyNames counts the calls under way that name each id. Such an id cannot be
// claimed even once its handle has ended, or the call could land on the new one.
type busyNames struct {
	mu    sync.Mutex
	calls map[busyName]int
}

type busyName struct{ upstream, kind, process, id string }

func (b *busyNames) add(parts []part, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.calls == nil {
		b.calls = map[busyName]int{}
	}
	for _, c := range parts {
		if c.Role == policy.Create {
			continue
		}
		for _, id := range c.IDs {
			h := c.handles[0]
			name := busyName{h.Upstream, h.Kind, h.Process, id}
			if b.calls[name] += n; b.calls[name] == 0 {
				delete(b.calls, name)
			}
		}
	}
}

func (b *busyNames) has(h *Handle, id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[busyName{h.Upstream, h.Kind, h.Process, id}] > 0
}

func (t *Ticket) dropNames() {
	if t.holding {
		t.registry.busy.add(t.parts, -1)
	}
	t.holding = false
}
