package gateway

import (
	"sync"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// runningCalls is those that a freeze would cancel.
type runningCalls struct {
	mu    sync.Mutex
	calls map[*call]struct{}
}

// add comes before the check for a freeze, so that none can pass between the two.
func (r *runningCalls) add(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[*call]struct{}{}
	}
	r.calls[c] = struct{}{}
}

func (r *runningCalls) remove(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, c)
}

func (r *runningCalls) cancelWhere(match func(*grant.Grant) bool, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.calls {
		if match(c.grant) {
			c.Cancel(cause)
		}
	}
}
