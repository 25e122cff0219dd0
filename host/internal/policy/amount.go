package policy

import (
	"math"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// amount is a weight or a number of seconds that a call asks for.
type amount struct {
	from     *path // nil if it is fixed
	fallback int64
	when     conditions
}

func (p *Policy) readAmount(n *jsonc.Node) *amount {
	if n == nil {
		return nil
	}
	if n.Kind != rawjson.Object {
		return &amount{fallback: n.Count(maxWhole)}
	}
	n.Object("path", "default", "when")
	a := &amount{
		from:     readArgumentPath(n.Get("path")),
		fallback: n.Need("default", "1").Count(maxWhole),
		when:     readConditions(n.Get("when"), anyElement, p.redacted),
	}
	if a.from != nil && a.from.fansOut() {
		n.Get("path").MustBe("the path of one number, without [*]")
	}
	p.refuseRedacted(n.Get("path"), a.from)
	return a
}

// of reads zero as it does an absent argument, because servers do: a launch with
// a gpu_count of 0 gets one GPU.
func (a *amount) of(c *Input) (n int64, f *fault) {
	if a == nil {
		return 0, nil
	}
	if when, f := a.when.evaluate(c); !when.holds() {
		return 0, f
	}
	if a.from != nil {
		f = a.from.visit(c, func(v rawjson.Value) (f *fault) {
			if !v.Missing() {
				n, f = wholeAmount(v)
			}
			return f
		})
	}
	if n == 0 {
		n = a.fallback
	}
	return n, f
}

// wholeAmount rounds up, and stops at overMax.
func wholeAmount(v rawjson.Value) (int64, *fault) {
	n, f := numberArgument(v)
	if f == nil && n.float < 0 {
		return 0, &fault{complaint: "must not be negative"}
	}
	return int64(min(math.Ceil(n.float), overMax)), f
}
