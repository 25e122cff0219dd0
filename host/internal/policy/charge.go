package policy

import (
	"fmt"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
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
		amount, f := l.amount(c)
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

func (l *Limit) amount(c *Input) (amount int64, f *fault) {
	if when, f := l.when.evaluate(c); !when.holds() {
		return 0, f
	}
	if l.incrementFrom == nil {
		return l.increment, nil
	}
	f = l.incrementFrom.visit(c, func(v rawjson.Value) (f *fault) {
		amount, f = wholeAmount(v)
		return f
	})
	return amount, f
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
	case l.incrementFrom != nil:
		return fmt.Sprintf("a total %s of %d", l.incrementFrom.text, l.Max)
	case l.increment > 1:
		return fmt.Sprintf("%d units, at %d a call,", l.Max, l.increment)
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
