package endpoint

import (
	"context"
	"crypto/rand"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// pendingCall is a modern client's request, running apart from the HTTP request that
// began it. When the upstream has input requests, that HTTP request ends with
// input_required and the pending call is parked until a retry brings the answers. So
// the gate sees one call with one outcome, whatever the upstream's era.
type pendingCall struct {
	method        string
	claim         *budget.Claim // of the first request, and of each retry's body
	attempt       atomic.Pointer[attempt]
	cancel        context.CancelCauseFunc
	inputRequests chan *inputRequest
	done          chan struct{}
	reply         wire.Reply // set, with err, before done is closed
	err           error

	pending *inputRequest // while parked
	expiry  *time.Timer   // likewise
}

// attempt is the HTTP request that now attends a pending call. Each has its own _meta,
// and the policy of its time.
type attempt struct {
	out           *stream
	rules         *gate.Rules
	profile       upstream.Profile
	progressToken rawjson.Value
}

func (r *request) asAttempt(profile upstream.Profile) *attempt {
	return &attempt{r.out, r.target.Rules, profile, r.message.Meta.Get("progressToken")}
}

type inputRequest struct {
	upstream.InputRequests
	answers chan rawjson.Value
}

// stateLife is how long a client has to come back with its answers.
const stateLife = 10 * time.Minute

func (r *request) relayPendingCall(profile upstream.Profile, params rawjson.Value) (wire.Reply, error) {
	if err := r.takeSlot(); err != nil {
		return wire.Reply{}, err
	}
	return r.runPendingCall(profile, func(ctx context.Context, e *pendingCall) (wire.Reply, error) {
		return r.relay(ctx, gateway.Request{Params: params, Client: e, Cancel: e.cancel})
	})
}

func (r *request) runPendingCall(profile upstream.Profile, work func(context.Context, *pendingCall) (wire.Reply, error)) (wire.Reply, error) {
	ctx, cancel := context.WithCancelCause(r.grantState.ctx)
	e := &pendingCall{method: r.message.Method, claim: &r.claim, cancel: cancel, inputRequests: make(chan *inputRequest), done: make(chan struct{})}
	e.attempt.Store(r.asAttempt(profile))
	caller := r.caller
	caller.Hold()
	e.claim.Keep()
	r.pendingCalls.Go(func() {
		defer close(e.done)
		defer caller.Release()
		defer e.claim.Release()
		defer cancel(nil)
		e.reply, e.err = work(ctx, e)
	})
	return r.attend(e)
}

// attend waits for the pending call's end or its next input request.
func (r *request) attend(e *pendingCall) (wire.Reply, error) {
	r.out.keepAlive()
	select {
	case <-e.done:
		return e.reply, e.err
	case q := <-e.inputRequests:
		return r.park(e, q), nil
	case <-r.http.Context().Done(): // in this era, hanging up cancels
		e.cancel(errCancelled)
		<-e.done // a call that must run on keeps its slot
		return wire.Reply{}, errCancelled
	}
}

func (r *request) park(e *pendingCall, q *inputRequest) wire.Reply {
	t, id := r.grantState, rand.Text()
	t.mu.Lock()
	t.parked[id], e.pending = e, q
	t.running.taken.Add(1) // a parked pending call is in flight too
	e.claim.Keep()
	life := stateLife
	if t.ctx.Err() != nil { // nobody can come back for it
		life = 0
	}
	e.expiry = time.AfterFunc(life, func() {
		if t.unpark(id) != nil {
			t.running.leave()
			e.claim.Release()
			e.cancel(wire.Errorf(wire.CodeCancelled, "the client did not answer within %s", stateLife))
		}
	})
	t.mu.Unlock()
	state := rawjson.Encode(map[string]any{
		"errand": id, "request": r.digest(), "expires": time.Now().Add(stateLife).Unix(),
		"stateless": q.Stateless, "upstream": q.State,
	})
	return wire.Reply{Result: rawjson.Empty.With("resultType", rawjson.Quote("input_required")).
		With("inputRequests", q.Requests).With("requestState", rawjson.Quote(r.seal(sealedState, r.encrypt(state))))}
}

// unpark gives out each parked pending call once, with its slot and a use of its claim.
func (t *grantState) unpark(id string) *pendingCall {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.parked[id]
	if e != nil {
		e.expiry.Stop()
		delete(t.parked, id)
	}
	return e
}

// digest binds request state to the request that earned it.
func (r *request) digest() string {
	if r.large {
		r.grantState.working.Lock()
		defer r.grantState.working.Unlock()
	}
	m := r.message
	return rawjson.Digest(rawjson.Quote(m.Method), m.Subject, m.Arguments)
}

func errState() error {
	return reject(http.StatusBadRequest, mcp.INVALID_PARAMS, "this requestState was not issued for this request, or is used up; repeat the request without it")
}

// resume serves a retry. If its pending call is gone, as after a restart, a modern
// upstream can still take up its own state, as a new call that is charged again.
func (r *request) resume(profile upstream.Profile) (wire.Reply, error) {
	params := r.message.Params
	state := r.decrypt(r.unseal(sealedState, r.message.RequestState.Text()))
	expires, _ := strconv.ParseInt(string(state.Get("expires")), 10, 64)
	if state == nil || state.Get("request").Text() != r.digest() || time.Now().Unix() > expires {
		return wire.Reply{}, errState()
	}
	e := r.grantState.unpark(state.Get("errand").Text())
	if e == nil {
		if !state.Get("stateless").True() {
			return wire.Reply{}, errState()
		}
		return r.relayPendingCall(profile, params.With("requestState", state.Get("upstream").OrAbsent()))
	}
	r.hasSlot, r.resumed = true, e.claim
	_ = e.claim.Add(r.claim.Body.Take()) // the pending call keeps parts of this body; the grant has its room already
	if reply, refused := r.judgeRetry(e); refused {
		e.cancel(wire.Errorf(wire.CodeCancelled, "the retry that answered its questions was refused"))
		return reply, nil
	}
	e.attempt.Store(r.asAttempt(profile))
	e.pending.answers <- r.message.InputResponses
	return r.attend(e)
}

func (r *request) judgeRetry(e *pendingCall) (_ wire.Reply, refused bool) {
	if err := checkInputRequests(e.pending.Requests, e.Profile().Capabilities, r.target.Rules); err != nil {
		return wire.Failure(err), true // the policy has closed what was asked
	}
	if method := r.message.Method; method != wire.CallTool {
		return wire.Failure(gate.ErrClosed(method)), !r.target.Rules.Opens(method)
	}
	reply, err := r.relay(r.http.Context(), gateway.Request{Resumes: true, Cancel: e.cancel})
	if err != nil {
		reply = wire.Failure(err)
	}
	return reply, reply.Result != nil || reply.Error != nil
}

func (e *pendingCall) Profile() upstream.Profile { return e.attempt.Load().profile }

func (e *pendingCall) LogLevel() string { return e.Profile().LogLevel }

func (e *pendingCall) Notify(method string, params rawjson.Value) {
	l := e.attempt.Load()
	if method == wire.Progress {
		params = params.With("progressToken", l.progressToken)
	}
	unasked := method == wire.LogMessage && l.profile.LogLevel == "" || method == wire.Progress && l.progressToken.Missing()
	if !unasked && l.rules.Opens(method) && wanted(method, params, l.profile.LogLevel) {
		l.out.send(&wire.Message{Method: method, Params: params})
	}
}

func (e *pendingCall) Answers(method string) bool {
	return wire.TakesInput(e.method) && wire.InputRequestCapabilities[method] != "" && declares(e.Profile().Capabilities, method)
}

func (e *pendingCall) Ask(ctx context.Context, inputRequests upstream.InputRequests) (rawjson.Value, error) {
	l := e.attempt.Load()
	if err := checkInputRequests(inputRequests.Requests, l.profile.Capabilities, l.rules); err != nil {
		return nil, err
	}
	q := &inputRequest{inputRequests, make(chan rawjson.Value, 1)}
	select {
	case e.inputRequests <- q:
	case <-e.done:
		return nil, errCancelled
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case answers := <-q.answers:
		return answers, nil
	case <-e.done:
		return nil, errCancelled
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
