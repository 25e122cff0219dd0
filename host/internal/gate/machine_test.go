package gate

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"pgregory.net/rapid"
)

const machinePolicy = `{"version": "1", "default": "deny",
	"tools": {
		"run":   {"rate_limit": "4/day", "deny_if": [{"conditions": [{"path": "args.name", "op": "eq", "value": "c"}]}]},
		"make":  {"rate_limit": "6/day"},
		"drop":  {},
		"risky": {"rate_limit": "3/day", "action": "require_approval"}},
	"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "release": [{"tool": "drop", "id": "args.name"}], "caps": [{"max": 2}]}}}`

const boxCap = 2

var machineQuotas = map[string]int64{"run": 4, "make": 6, "risky": 3}

// attempt is a call, with what its upstream will do.
type attempt struct{ grant, tool, name, fate string }

// machine is a gate on a fake clock, beside a model of what its upstream has seen.
type machine struct {
	gate   *Gate
	store  *store.Store
	target *Target
	slow   []func(*rapid.T) // calls that have been evaluated, and will be admitted late
	now    time.Time

	logFails bool
	records  []audit.Decision
	sent     map[[2]string]int64 // by grant and tool, in this window
	boxes    map[[2]string]bool  // by grant and name: whether the upstream confirmed it
	approved map[string]bool     // by id, until it is used
}

func (m *machine) Decide(d *audit.Decision) error {
	if m.logFails {
		return errors.New("the disk is full")
	}
	d.ID = strconv.Itoa(len(m.records))
	m.records = append(m.records, *d)
	return nil
}

func (m *machine) Conclude(*audit.Outcome) error { return nil }

// forward is the upstream, and checks what must hold whenever a call reaches it.
func (m *machine) forward(t *rapid.T, a attempt, decision string) (wire.Reply, error) {
	at := slices.IndexFunc(m.records, func(d audit.Decision) bool { return d.ID == decision })
	if at < 0 || m.records[at].Decision != audit.Allow || m.records[at].Grant != a.grant || m.records[at].Tool != a.tool {
		t.Fatalf("%v was forwarded without a decision on record", a)
	}
	if id := m.records[at].ApprovalID; a.tool == "risky" && !m.approved[id] {
		t.Fatalf("%v ran on the approval %q, which is not there to use", a, id)
	}
	delete(m.approved, m.records[at].ApprovalID)
	if a.fate == "not sent" {
		return wire.Reply{}, errNotSent
	}
	m.sent[[2]string{a.grant, a.tool}]++
	switch box := [2]string{a.grant, a.name}; {
	case a.fate == "error":
		return wire.Failure(errors.New("it failed")), nil
	case a.tool == "make":
		m.boxes[box] = a.fate == "ok"
	case a.tool == "drop" && a.fate == "ok":
		delete(m.boxes, box)
	}
	if a.fate == "timeout" {
		return wire.Reply{}, errors.New("it timed out")
	}
	return wire.Reply{Result: rawjson.Value(`{"content":[]}`)}, nil
}

func drawAttempt(t *rapid.T) attempt {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	return attempt{
		pick("grant", "alice", "bob"), pick("tool", "make", "risky", "run", "drop", "other"),
		pick("name", "a", "b", "c", "d"), pick("fate", "ok", "ok", "error", "timeout", "not sent"),
	}
}

// state is all that a call could change.
func (m *machine) state(t *rapid.T) string {
	handles, _ := m.store.Version(t.Context(), "handles")
	approvals, _ := m.store.Version(t.Context(), "approvals")
	return fmt.Sprint(handles, approvals, len(m.records), m.used(t, "alice"), m.used(t, "bob"))
}

func (m *machine) used(t *rapid.T, name string) map[int64]int64 {
	quotas, err := m.gate.Quotas(t.Context(), m.target, &grant.Grant{ID: name})
	if err != nil {
		t.Fatal(err)
	}
	byMax := map[int64]int64{}
	for _, quota := range quotas {
		byMax[quota.Max] = quota.Used
	}
	return byMax
}

func (m *machine) checkInvariants(t *rapid.T) {
	for _, name := range []string{"alice", "bob"} {
		used, alive := m.used(t, name), 0
		for tool, most := range machineQuotas {
			if sent := m.sent[[2]string{name, tool}]; used[most] != sent || sent > most {
				t.Fatalf("%s may have sent %d calls of %s, and is charged for %d of %d", name, sent, tool, used[most], most)
			}
		}
		for box := range m.boxes {
			if box[0] == name {
				alive++
			}
		}
		if alive > boxCap {
			t.Fatalf("%s may have %d boxes", name, alive)
		}
	}
}

func (m *machine) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"":      m.checkInvariants,
		"call":  func(t *rapid.T) { m.call(t, drawAttempt(t)) },
		"again": func(t *rapid.T) { m.call(t, attempt{"alice", "risky", "a", "ok"}) },
		"call while the log fails": func(t *rapid.T) {
			m.logFails = true
			m.call(t, drawAttempt(t))
			m.logFails = false
		},
		"begin a slow call": func(t *rapid.T) {
			a := drawAttempt(t)
			d := m.evaluate(t.Context(), a)
			m.slow = append(m.slow, func(t *rapid.T) { m.admit(t, a, d) })
		},
		"end the slow calls": func(t *rapid.T) {
			for _, end := range m.slow {
				end(t)
			}
			m.slow = nil
		},
		"preview": func(t *rapid.T) {
			before := m.state(t)
			if m.evaluate(t.Context(), drawAttempt(t)).Steps(t.Context()); m.state(t) != before {
				t.Fatalf("a preview changed %s to %s", before, m.state(t))
			}
		},
		"decide": func(t *rapid.T) {
			pending, _ := m.gate.Approvals.Pending(t.Context())
			if len(pending) == 0 {
				t.Skip()
			}
			id, approve := pending[0].ID, rapid.IntRange(0, 3).Draw(t, "answer") < 3
			if _, err := m.gate.Approvals.Decide(t.Context(), id, approve, "operator", ""); err != nil {
				t.Fatal(err)
			}
			m.approved[id] = approve
		},
		"wait": func(t *rapid.T) {
			if m.now = m.now.Add(time.Minute); rapid.IntRange(0, 7).Draw(t, "days") == 7 {
				m.now = m.now.Add(48 * time.Hour)
				clear(m.sent)
				maps.DeleteFunc(m.boxes, func(_ [2]string, confirmed bool) bool { return !confirmed })
			}
		},
	}
}

func TestTheGateKeepsItsPromisesUnderAnySequenceOfCalls(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("14")
	}
	p, problems := policy.Parse("p.json", []byte(machinePolicy))
	if p == nil {
		t.Fatal(problems)
	}
	rapid.Check(t, func(t *rapid.T) {
		s, err := store.Scratch()
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		m := &machine{
			store: s, target: &Target{Rules: &Rules{Policy: p}, ApprovalExpiry: time.Hour, MaxPending: 3}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
			sent: map[[2]string]int64{}, boxes: map[[2]string]bool{}, approved: map[string]bool{},
		}
		m.open()
		t.Repeat(m.actions())
	})
}

var errNotSent = errors.New("it was not sent")

func (m *machine) open() {
	now := func() time.Time { return m.now }
	m.gate = &Gate{
		Counters: limit.Scratch(now), Handles: &handle.Registry{Store: m.store, Now: now}, Approvals: &approval.Desk{Store: m.store, Now: now},
		Frozen: func(*grant.Grant) *grant.Freeze { return nil }, Audit: m, Log: slog.New(slog.DiscardHandler), Now: now,
	}
}

type toolless struct{}

func (toolless) Tool(context.Context, string) (rawjson.Value, *schema.Schema, error) {
	return nil, nil, nil
}
func (toolless) Process(context.Context) (string, error) { return "p", nil }

func (m *machine) evaluate(ctx context.Context, a attempt) *Decision {
	call := Call{Tool: a.tool, Arguments: rawjson.Empty.With("name", rawjson.Quote(a.name)), Grant: &grant.Grant{Name: a.grant, ID: a.grant}}
	return m.gate.Evaluate(ctx, m.target, call, toolless{})
}

func (m *machine) call(t *rapid.T, a attempt) { m.admit(t, a, m.evaluate(t.Context(), a)) }

func (m *machine) admit(t *rapid.T, a attempt, d *Decision) {
	admission, denial := m.gate.Admit(t.Context(), d)
	if denial != nil {
		m.gate.Refuse(t.Context(), d, denial)
		return
	}
	reply, err := m.forward(t, a, d.Record.ID)
	_, _ = m.gate.Finish(t.Context(), admission, Result{Reply: reply, Err: err, NotSent: errors.Is(err, errNotSent)})
}
