package handle

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// start admits a call, and leaves it running until it is given its result.
func (w *world) start(grant, tool, arguments string) (finish func(result string)) {
	w.t.Helper()
	call := &policy.Input{Tool: tool, Arguments: rawjson.Value(arguments)}
	steps, _ := w.policy.Steps(call)
	ticket, denial, err := w.admit(w.t.Context(), Caller{Grant: grant, GrantID: grant, Upstream: "u"}, steps)
	if ticket == nil {
		w.t.Fatal(denial, err)
	}
	return func(result string) {
		if err := ticket.Settle(w.t.Context(), call, wire.Reply{Result: rawjson.Value(result).OrAbsent()}); err != nil {
			w.t.Fatal(err)
		}
	}
}

func TestANameIsNotReusedWhileACallNamesIt(t *testing.T) {
	w := newWorld(t)
	w.call("a", "make", `{"name":"demo"}`, made("id1"), "")
	finish := w.start("a", "run", `{"box":"demo"}`)
	w.call("a", "extend", `{"box":"demo","ttl":999}`, "", policy.ArgumentDenied)
	w.call("a", "end", `{"box":"demo"}`, "{}", "")
	w.call("b", "make", `{"name":"demo"}`, made("id2"), policy.NotOwner)
	finish("{}")
	w.call("b", "make", `{"name":"demo"}`, made("id2"), "")
}

func TestALateOutcomeDoesNotTakeAnothersID(t *testing.T) {
	for name, c := range map[string][3]string{
		"created":          {"make", `{"name":"id2"}`, made("id3")},
		"unknown":          {"make", `{"name":"id2"}`, ""},
		"failed extension": {"extend", `{"box":"id2"}`, failure},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if c[0] == "extend" {
				w.call("a", "make", `{"name":"id2"}`, made("id1"), "")
			}
			finish := w.start("a", c[0], c[1])
			w.call("b", "make", `{}`, made("id2"), "")
			finish(c[2])
			w.call("a", "run", `{"box":"id2"}`, "", policy.NotOwner)
			w.call("b", "run", `{"box":"id2"}`, "", "")
		})
	}
}
