package handle

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const boxes = `{"version": "1", "default": "allow", "handles": {"box": {
	"create": [{"tool": "make", "ids": ["result.id", "args.name"], "remember": {"language": "args.language"},
		"success": [{"path": "result.ok", "op": "eq", "value": true}], "expires_in": {"path": "args.ttl", "default": 60},
		"weights": {"gpus": {"path": "args.count", "default": 1, "when": [{"path": "args.gpu", "op": "exists", "value": true}]}}}],
	"use": [{"tool": "run", "id": "args.box"}, {"tool": "maybe", "id": "args.box", "optional": true}, {"tool": "many", "id": "args.boxes[*]"}],
	"extend": [{"tool": "extend", "id": "args.box", "by": {"path": "args.ttl", "default": 60}}],
	"release": [{"tool": "end", "id": "args.box"}],
	"list": [{"tool": "list", "ids": "result.data[*].id", "omit": ["summary"]}, {"tool": "bare", "ids": "result[*].id"}],
	"max_lifetime": 150,
	"caps": [{"max": 2}, {"max": 3, "scope": "server"}, {"max": 1, "weight": "gpus"}]}}}`

const failure = `{"isError":true}`

type world struct {
	t        testing.TB
	policy   *policy.Policy
	registry *Registry
	now      time.Time
}

func newWorld(t *testing.T) *world {
	s, err := store.Scratch()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return worldOn(t, s, boxes)
}

func worldOn(t testing.TB, s *store.Store, rules string) *world {
	p, problems := policy.Parse("boxes.json", []byte(rules))
	if p == nil {
		t.Fatal(problems)
	}
	w := &world{t: t, policy: p, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.registry = &Registry{Store: s, Now: func() time.Time { return w.now }}
	return w
}

func (w *world) admit(ctx context.Context, caller Caller, steps []policy.Step) (*Ticket, *policy.Denial, error) {
	claim, denial, err := w.registry.Check(ctx, caller, steps)
	if claim == nil {
		return nil, denial, err
	}
	return claim.Commit(ctx)
}

// call expects a denial code, or "" for a call that is answered with result, which is "" for no answer.
func (w *world) call(grant, tool, arguments, result string, want policy.Code) *Ticket {
	w.t.Helper()
	call := &policy.Input{Tool: tool, Arguments: rawjson.Value(arguments)}
	steps, denial := w.policy.Steps(call)
	var ticket *Ticket
	var err error
	if denial == nil {
		ticket, denial, err = w.admit(w.t.Context(), Caller{Grant: grant, GrantID: grant, Upstream: "u"}, steps)
	}
	if ticket != nil {
		err = ticket.Settle(w.t.Context(), call, wire.Reply{Result: rawjson.Value(result).OrAbsent()})
	}
	if err != nil || (denial == nil) != (want == "") || denial != nil && denial.Code != want {
		w.t.Fatalf("%s calls %s %s: got %+v (%v), want %q", grant, tool, arguments, denial, err, want)
	}
	return ticket
}

func made(id string) string { return fmt.Sprintf(`{"structuredContent":{"ok":true,"id":%q}}`, id) }

func TestOnlyTheOwnerNamesAHandle(t *testing.T) {
	w := newWorld(t)
	w.call("a", "make", `{"name":"demo","language":"go"}`, made("id1"), "")
	for _, id := range []string{"demo", "id1"} {
		named := w.call("a", "run", `{"box":"`+id+`"}`, "", "").parts[0].handles[0]
		if string(named.Attributes) != `{"language":"go"}` || named.IDs[0] != "id1" {
			t.Errorf("remembered %+v", named)
		}
		w.call("b", "run", `{"box":"`+id+`"}`, "", policy.NotOwner)
		w.call("b", "end", `{"box":"`+id+`"}`, "{}", policy.NotOwner)
		w.call("b", "make", `{"name":"`+id+`"}`, made("id2"), policy.NotOwner)
		w.call("a", "make", `{"name":"`+id+`"}`, made("id2"), policy.ArgumentDenied)
	}
	w.call("a", "many", `{"boxes":["demo","other"]}`, "", policy.NotOwner)
	w.call("b", "maybe", `{}`, "", "")
	for _, arguments := range []string{`{}`, `{"box":""}`, `{"box":["demo"]}`, `{"box":"demo","Box":"other"}`} {
		w.call("a", "run", arguments, "", policy.ArgumentDenied)
	}
	w.call("a", "many", `{"boxes":[]}`, "", policy.ArgumentDenied)
	w.call("a", "end", `{"box":"id1"}`, failure, "")
	w.call("a", "end", `{"box":"id1"}`, "{}", "")
	w.call("a", "run", `{"box":"demo"}`, "", policy.NotOwner)
	w.call("b", "make", `{"name":"demo"}`, made("id2"), "")
}

func TestOnlyAFailureFreesAPlaceEarly(t *testing.T) {
	w := newWorld(t)
	w.call("a", "make", `{}`, failure, "")
	w.call("a", "make", `{}`, `{"structuredContent":{"ok":false}}`, "")
	w.call("a", "make", `{"name":"lost"}`, "", "")
	w.call("a", "make", `{}`, `{"content":[{"type":"text","text":"Started."}]}`, "")
	w.call("a", "run", `{"box":"lost"}`, "", policy.NotOwner)
	w.call("a", "make", `{}`, made("x"), policy.CapacityReached)
	w.call("b", "make", `{}`, made("y"), "")
	w.call("b", "make", `{}`, made("z"), policy.CapacityReached)
	w.now = w.now.Add(61 * time.Second)
	w.call("b", "run", `{"box":"y"}`, "", policy.NotOwner)
	w.call("a", "make", `{"name":"lost"}`, made("x"), "")
}

func TestWeights(t *testing.T) {
	w := newWorld(t)
	w.call("a", "make", `{"gpu":"T4","count":8}`, made("x"), policy.CapacityReached)
	w.call("a", "make", `{"gpu":"T4","count":1e300}`, made("x"), policy.CapacityReached)
	w.call("a", "make", `{"gpu":"T4","count":"8"}`, made("x"), policy.ArgumentDenied)
	w.call("a", "make", `{"gpu":"T4","count":-8}`, made("x"), policy.ArgumentDenied)
	w.call("a", "make", `{"gpu":"T4","count":0}`, made("x"), "")
	w.call("a", "make", `{"gpu":"T4"}`, made("y"), policy.CapacityReached)
	w.call("a", "make", `{"count":8}`, made("y"), "")
}

func TestExtensionsAddUpToTheLifetime(t *testing.T) {
	w := newWorld(t)
	w.call("a", "make", `{"ttl":151}`, made("x"), policy.ArgumentDenied)
	w.call("a", "make", `{"ttl":0}`, made("x"), "")
	w.call("a", "extend", `{"box":"x"}`, failure, "")
	w.call("a", "extend", `{"box":"x"}`, "{}", "")
	w.call("a", "extend", `{"box":"x"}`, "{}", policy.ArgumentDenied)
	w.now = w.now.Add(119 * time.Second)
	w.call("a", "run", `{"box":"x"}`, "", "")
	w.now = w.now.Add(2 * time.Second)
	w.call("a", "run", `{"box":"x"}`, "", policy.NotOwner)
}

func TestMaxLifetimeRefusesWhatWouldNeverExpire(t *testing.T) {
	w := newWorld(t)
	const unlessKept = `"expires_in": {"when": [{"path": "args.keep", "op": "exists", "value": false}], `
	w.policy, _ = policy.Parse("boxes.json", []byte(strings.Replace(boxes, `"expires_in": {`, unlessKept, 1)))
	w.call("a", "make", `{"keep":true}`, made("x"), policy.ArgumentDenied)
	w.call("a", "make", `{}`, made("x"), "")
}

func TestListingsShowOnlyTheCallers(t *testing.T) {
	w := newWorld(t)
	w.call("a", "make", `{}`, made("mine"), "")
	w.call("b", "make", `{}`, made("theirs"), "")
	const both = `[{"id":"mine"},{"id":"theirs"},{"note":"theirs"}]`
	text := func(s string) string { return `{"type":"text","text":` + string(rawjson.Quote(s)) + `}` }
	for _, c := range []struct {
		tool, result string
		shown        int // how often "mine" stands in it; 0 if it is withheld
	}{
		{"list", `{"content":[` + text(`{"summary": "mine and theirs", "data": `+both+`}`) + `],"structuredContent":{"data":` + both + `}}`, 2},
		{"list", `{"content":[` + text("mine and theirs") + `],"structuredContent":{"data":` + both + `}}`, 2},
		{"bare", `{"content":[` + text(both) + `],"structuredContent":{"result":` + both + `}}`, 2},
		{"bare", `{"content":[` + text(`{"id":"mine"}`) + `,` + text(`{"id":"theirs"}`) + `]}`, 1},
		{"list", `{"content":[` + text("mine and theirs") + `]}`, 0},
		{"list", `{"content":[],"structuredContent":{"boxes":` + both + `}}`, 0},
	} {
		got, unreadable, err := w.call("a", c.tool, `{}`, "", "").Filter(t.Context(), rawjson.Value(c.result))
		if err != nil || strings.Contains(string(got), "theirs") || strings.Count(string(got), "mine") != c.shown || (unreadable != "") != (c.shown == 0) {
			t.Errorf("%s\nbecame %s (%q, %v)", c.result, got, unreadable, err)
		}
	}
}

func TestSlipsInAHandleRuleAreErrors(t *testing.T) {
	for change, want := range map[[2]string]string{
		{`"weight": "gpus"`, `"weight": "gpu"`}:             "would never hold",
		{`"result.data[*].id"`, `"result.data"`}:            "with one [*]",
		{`"id": "args.box"`, `"id": "result.box"`}:          "no result yet",
		{`"handles"`, `"redact": ["args.name"], "handles"`}: "would be stored",
		{`"handles"`, `"redact": ["args.box"], "handles"`}:  "would be stored",
		{`"handles"`, `"redact": ["args.ttl"], "handles"`}:  "would be stored",
		{`"tool": "run"`, `"tool": "run*"`}:                 "would match no tool",
		{`"optional"`, `"optinal"`}:                         `did you mean "optional"`,
	} {
		p, problems := policy.Parse("boxes.json", []byte(strings.Replace(boxes, change[0], change[1], 1)))
		if p != nil || !strings.Contains(problems.Error(), want) {
			t.Errorf("%s: got %v, want %q", change[1], problems, want)
		}
	}
}
