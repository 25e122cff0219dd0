package upstream

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// traffic is what is in flight on a connection. It decides whose a message is
// when the message does not say.
type traffic struct {
	budget atomic.Pointer[budget.Budget] // nil until a client has used the connection

	mu            sync.Mutex
	exchanges     map[string]*exchange
	sequence      uint64
	firstUser     string
	mixed         bool                        // more than one grant has used the connection
	inputRequests map[string]openInputRequest // the server's open input requests, by its id
}

type openInputRequest struct {
	grant    string // empty if it is put to no call
	withdraw context.CancelFunc
}

// Bounds on open input requests: of one connection, and of one grant on a shared one.
const (
	maxInputRequests  = 256
	inputRequestShare = 64
)

func (t *traffic) begin(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.exchanges == nil {
		t.exchanges = map[string]*exchange{}
	}
	t.sequence++
	x.sequence, t.exchanges[x.id] = t.sequence, x
	t.addUser(x.grant)
}

// noteUser is for a grant on whose behalf the gateway makes a request of its own.
func (t *traffic) noteUser(grant string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.addUser(grant)
}

func (t *traffic) addUser(grant string) {
	if t.firstUser == "" {
		t.firstUser = grant
	}
	t.mixed = t.mixed || grant != "" && grant != t.firstUser
}

func (t *traffic) end(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.exchanges, x.id)
}

func (t *traffic) byID(id string) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.exchanges[id]
}

// logReader is the call that should get a log message which names none: the
// newest, preferring one that asked for logs. A line can be written long after
// the call that caused it, so nobody gets it once two grants have been served.
func (t *traffic) logReader() (x *exchange, attributable bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mixed {
		return nil, false
	}
	return t.newest(func(Client) bool { return true }, func(x *exchange) bool { return x.client.LogLevel() != "" }), true
}

// answerer is the call that should get an input request which names none. Like a log
// line, an input request can outlive its call, so nobody gets it once two grants have
// been served.
func (t *traffic) answerer(method string) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mixed {
		return nil
	}
	return t.newest(func(c Client) bool { return c.Answers(method) }, func(x *exchange) bool { return x.asking == 0 })
}

func (t *traffic) newest(eligible func(Client) bool, preferred func(*exchange) bool) *exchange {
	var best *exchange
	for _, x := range t.exchanges {
		if x.client == nil || !eligible(x.client) {
			continue
		}
		if best == nil || preferred(x) && !preferred(best) || preferred(x) == preferred(best) && x.sequence > best.sequence {
			best = x
		}
	}
	return best
}

// noteInputRequest notes an input request put through x, which may be nil. It returns nil
// if there are too many, or else the function that closes it.
func (t *traffic) noteInputRequest(id string, x *exchange, withdraw context.CancelFunc) (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.inputRequests) >= maxInputRequests || t.inputRequests[id].withdraw != nil {
		return nil
	}
	if t.inputRequests == nil {
		t.inputRequests = map[string]openInputRequest{}
	}
	if x == nil {
		x = new(exchange)
	}
	t.inputRequests[id] = openInputRequest{x.grant, withdraw}
	x.asking++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.inputRequests, id)
		x.asking--
	}
}

func (t *traffic) inputRequestsFor(grant string) (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range t.inputRequests {
		if q.grant == grant {
			count++
		}
	}
	return count
}

func (t *traffic) withdrawInputRequest(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if withdraw := t.inputRequests[id].withdraw; withdraw != nil {
		withdraw()
	}
}
