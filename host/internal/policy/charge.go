package policy

import (
	"fmt"
	"math"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// Charge is what a call takes from the counter of a limit.
type Charge struct {
	Limit  *Limit
	Amount int64 // from 1 to overMax
}

// overMax exceeds every Max. Larger amounts are cut to it, so sums cannot overflow.
const overMax = maxWhole + 1

// Charges is what c takes, with one charge for each counter: limits that share
// one add their amounts, under the first of them. An amount of 0 is left out.
func (p *Policy) Charges(c *Input) ([]Charge, *Denial) {
	var charges []Charge
	limits := p.tool(c.Tool).limits
	for _, l := range limits {
		amount, f := l.of(c)
		if f != nil {
			return nil, f.denial(c, l.Rule, l.onDeny)
		}
		if amount == 0 {
			continue
		}
		if charges == nil {
			charges = make([]Charge, 0, len(limits))
		}
		charges = addCharge(charges, Charge{l, amount})
	}
	return charges, nil
}

func addCharge(charges []Charge, added Charge) []Charge {
	for i, ch := range charges {
		if ch.Limit.counterID() == added.Limit.counterID() {
			charges[i].Amount = min(ch.Amount+added.Amount, overMax)
			return charges
		}
	}
	return append(charges, added)
}

// Denial words the refusal of a charge that does not fit its counter. It never
// gives the amount, which may come from a redacted argument.
func (ch Charge) Denial(tool string, retryAfter time.Duration) *Denial {
	l := ch.Limit
	subject := toolName(tool) + " is"
	if l.allTools {
		subject = "All tools together are"
	}
	advice := fmt.Sprintf("Retry in %d s.", max(1, int64((retryAfter+time.Second-1)/time.Second)))
	if ch.Amount > l.Max {
		advice = "This call alone takes more than that, so it can never fit and waiting will not help."
	}
	reason := fmt.Sprintf("%s limited to %s per %s. %s", subject, l.quota(), windowName(l.Window), advice)
	return &Denial{Code: RateLimited, Rule: l.Rule, Reason: withNote(reason, l.onDeny)}
}

func (l *Limit) quota() string {
	switch {
	case l.from != nil:
		return fmt.Sprintf("a total %s of %d", l.from.text, l.Max)
	case l.fallback > 1:
		return fmt.Sprintf("%d units, at %d a call,", l.Max, l.fallback)
	case l.Max == 1:
		return "1 call"
	}
	return fmt.Sprintf("%d calls", l.Max)
}

func windowName(window time.Duration) string {
	for name, length := range namedWindows {
		if length == window {
			return name
		}
	}
	return fmt.Sprintf("%d seconds", int64(window/time.Second))
}

// amount is a weight, a number of seconds or a part of a limit that a call asks for.
type amount struct {
	from     *path // nil if it is fixed
	fallback int64 // 0 if the argument must be given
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
		from:     readNumberPath(n.Get("path")),
		fallback: n.Need("default", "1").Count(maxWhole),
		when:     readConditions(n.Get("when"), anyElement, p.redacted),
	}
	p.refuseRedacted(n.Get("path"), a.from)
	return a
}

func readNumberPath(n *jsonc.Node) *path {
	p := readArgumentPath(n)
	if p != nil && p.fansOut() {
		n.MustBe("the path of one number, without [*]")
	}
	return p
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
			if !v.Missing() || a.fallback == 0 {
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
