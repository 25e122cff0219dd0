package endpoint

import (
	"context"
	"crypto/rand"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/budget"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// errand is a modern client's request, running apart from the HTTP request that
// began it. When the upstream has questions, that HTTP request ends with
// input_required and the errand is parked until a retry brings the answers. So
// the gate sees one call with one outcome, whatever the upstream's era.
type errand struct {
	method    string
	claim     *budget.Claim // of the first request, and of each retry's body
	leg       atomic.Pointer[leg]
	cancel    context.CancelCauseFunc
	questions chan *question
	done      chan struct{}
	reply     wire.Reply // set, with err, before done is closed
	err       error

	pending *question   // while parked
	expiry  *time.Timer // likewise
}

// leg is the HTTP request that now attends an errand. Each has its own _meta,
// and the policy of its time.
type leg struct {
	out           *stream
	rules         *rules.Rules
	profile       upstream.Profile
	progressToken wire.Value
}

func (r *request) asLeg(profile upstream.Profile) *leg {
	return &leg{r.out, r.rules, profile, r.message.Params.Get("_meta").Get("progressToken")}
}

type question struct {
	upstream.Questions
	answers chan wire.Value
}

// stateLife is how long a client has to come back with its answers.
const stateLife = 10 * time.Minute

func (r *request) relayErrand(profile upstream.Profile, params wire.Value) (wire.Reply, error) {
	if err := r.takeSlot(); err != nil {
		return wire.Reply{}, err
	}
	if err := r.checkParamHeaders(); err != nil {
		return wire.Reply{}, err
	}
	return r.runErrand(profile, func(ctx context.Context, client upstream.Client) (wire.Reply, error) {
		return r.relay(ctx, params, client)
	})
}

func (r *request) runErrand(profile upstream.Profile, work func(context.Context, upstream.Client) (wire.Reply, error)) (wire.Reply, error) {
	ctx, cancel := context.WithCancelCause(r.tenant.ctx)
	e := &errand{method: r.message.Method, claim: &r.claim, cancel: cancel, questions: make(chan *question), done: make(chan struct{})}
	e.leg.Store(r.asLeg(profile))
	set := r.set
	set.Hold()
	e.claim.Keep()
	r.errands.Go(func() {
		defer close(e.done)
		defer set.Release()
		defer e.claim.Release()
		defer cancel(nil)
		e.reply, e.err = work(ctx, e)
	})
	return r.attend(e)
}

// attend waits for the errand's end or its next question.
func (r *request) attend(e *errand) (wire.Reply, error) {
	r.out.keepAlive()
	select {
	case <-e.done:
		return e.reply, e.err
	case q := <-e.questions:
		return r.park(e, q), nil
	case <-r.http.Context().Done(): // in this era, hanging up cancels
		e.cancel(errCancelled)
		<-e.done // a call that must run on keeps its slot
		return wire.Reply{}, errCancelled
	}
}

func (r *request) park(e *errand, q *question) wire.Reply {
	t, id := r.tenant, rand.Text()
	t.mu.Lock()
	t.parked[id], e.pending = e, q
	t.running.taken.Add(1) // a parked errand is in flight too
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
	state := wire.Encode(map[string]any{
		"errand": id, "request": r.digest(), "expires": time.Now().Add(stateLife).Unix(),
		"stateless": q.Stateless, "upstream": q.State,
	})
	return wire.Reply{Result: wire.Empty.With("resultType", wire.Quote("input_required")).
		With("inputRequests", q.Requests).With("requestState", wire.Quote(r.seal(sealedState, r.encrypt(state))))}
}

// unpark gives out each parked errand once, with its slot and a use of its claim.
func (t *tenant) unpark(id string) *errand {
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
		r.tenant.working.Lock()
		defer r.tenant.working.Unlock()
	}
	m := r.message
	return wire.Digest(wire.Quote(m.Method), wire.Subject(m.Method, m.Params), m.Params.Get("arguments"))
}

func errState() error {
	return reject(http.StatusBadRequest, mcp.INVALID_PARAMS, "this requestState was not issued for this request, or is used up; repeat the request without it")
}

// resume serves a retry. If its errand is gone, as after a restart, a modern
// upstream can still take up its own state, as a new call that is charged again.
func (r *request) resume(profile upstream.Profile) (wire.Reply, error) {
	params := r.message.Params
	state := r.decrypt(r.unseal(sealedState, params.Get("requestState").Text()))
	expires, _ := strconv.ParseInt(string(state.Get("expires")), 10, 64)
	if state == nil || state.Get("request").Text() != r.digest() || time.Now().Unix() > expires {
		return wire.Reply{}, errState()
	}
	e := r.tenant.unpark(state.Get("errand").Text())
	if e == nil {
		if !state.Get("stateless").True() {
			return wire.Reply{}, errState()
		}
		return r.relayErrand(profile, params.With("requestState", state.Get("upstream").OrAbsent()))
	}
	r.hasSlot, r.resumed = true, e.claim
	_ = e.claim.Add(r.claim.Body.Take()) // the errand keeps parts of this body; the grant has its room already
	if reply, refused := r.judgeRetry(e); refused {
		e.cancel(wire.Errorf(wire.CodeCancelled, "the retry that answered its questions was refused"))
		return reply, nil
	}
	e.leg.Store(r.asLeg(profile))
	e.pending.answers <- params.Get("inputResponses")
	return r.attend(e)
}

func (r *request) judgeRetry(e *errand) (_ wire.Reply, refused bool) {
	if err := checkQuestions(e.pending.Requests, e.Profile().Capabilities, r.rules); err != nil {
		return wire.Failure(err), true // the policy has closed what was asked
	}
	if method := r.message.Method; method != wire.CallTool {
		return wire.Failure(gate.ErrClosed(method)), !r.rules.Opens(method)
	}
	call, route, err := r.toolCall(r.message.Params, nil)
	if err == nil {
		err = r.checkParamHeaders()
	}
	if err != nil {
		return wire.Failure(err), true
	}
	defer route.Untie()
	return r.Gate.Resume(r.http.Context(), call)
}

func (e *errand) Profile() upstream.Profile { return e.leg.Load().profile }

func (e *errand) LogLevel() string { return e.Profile().LogLevel }

func (e *errand) Notify(method string, params wire.Value) {
	l := e.leg.Load()
	if method == wire.Progress {
		params = params.With("progressToken", l.progressToken)
	}
	unasked := method == wire.LogMessage && l.profile.LogLevel == "" || method == wire.Progress && l.progressToken.Missing()
	if !unasked && l.rules.Opens(method) && wanted(method, params, l.profile.LogLevel) {
		l.out.send(&wire.Message{Method: method, Params: params})
	}
}

func (e *errand) Answers(method string) bool {
	return wire.TakesInput(e.method) && wire.QuestionCapabilities[method] != "" && declares(e.Profile().Capabilities, method)
}

func (e *errand) Ask(ctx context.Context, questions upstream.Questions) (wire.Value, error) {
	l := e.leg.Load()
	if err := checkQuestions(questions.Requests, l.profile.Capabilities, l.rules); err != nil {
		return nil, err
	}
	q := &question{questions, make(chan wire.Value, 1)}
	select {
	case e.questions <- q:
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
