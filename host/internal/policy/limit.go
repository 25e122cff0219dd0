package policy

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// Scope is who shares a counter.
type Scope string

// The scopes.
const (
	ScopeGrant   Scope = "grant"
	ScopeSession Scope = "session"
	ScopePolicy  Scope = "policy"
	ScopeServer  Scope = "server"
	ScopeGlobal  Scope = "global"
)

// Limit bounds what calls may take from a counter in any stretch of Window.
type Limit struct {
	Counter string
	Window  time.Duration // whole seconds
	Scope   Scope
	Max     int64 // from 1 to 2^53-1
	Rule    string
	At      diag.Position

	amount   // what a call takes
	onDeny   string
	allTools bool
}

// counterID is what limits that share a counter have in common.
type counterID struct {
	name   string
	window time.Duration
	scope  Scope
}

func (l *Limit) counterID() counterID { return counterID{l.Counter, l.Window, l.Scope} }

const maxWindowSeconds = 366 * 24 * 60 * 60

var namedWindows = map[string]time.Duration{"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour}

func newLimit(n *jsonc.Node, reason string) *Limit {
	return &Limit{Scope: ScopeGrant, Rule: n.Pointer(), At: n.At, amount: amount{fallback: 1}, onDeny: reason}
}

func readLimits(list *jsonc.Node, reason string, redacted []*path) []*Limit {
	var limits []*Limit
	for _, n := range list.Elements() {
		if !n.Object("counter", "window", "max", "scope", "increment", "increment_from", "when", "on_deny") {
			continue
		}
		l := newLimit(n, cmp.Or(n.Get("on_deny").Text(), reason))
		l.Counter = n.Need("counter", `"calls"`).Word()
		l.readRate(n)
		if scope := n.Get("scope"); scope != nil {
			l.Scope = Scope(scope.Choice("grant", "session", "policy", "server", "global"))
		}
		l.when = readConditions(n.Get("when"), anyElement, redacted)
		l.readIncrement(n.Get("increment"), n.Get("increment_from"))
		limits = append(limits, l)
	}
	return limits
}

func (l *Limit) readRate(n *jsonc.Node) {
	l.Max = n.Need("max", "10").Count(maxWhole)
	switch window := n.Need("window", `"minute"`); {
	case window == nil:
	case window.Kind == rawjson.Number:
		l.Window = time.Duration(window.Count(maxWindowSeconds)) * time.Second
	default:
		if l.Window = namedWindows[strings.ToLower(window.Literal.Text())]; l.Window == 0 {
			window.MustBe(`"second", "minute", "hour", "day" or a number of seconds`)
		}
	}
}

func (l *Limit) readIncrement(fixed, from *jsonc.Node) {
	if fixed != nil {
		l.fallback = fixed.Count(maxWhole)
	}
	if from == nil {
		return
	}
	if fixed != nil {
		from.FailName(`a limit has either "increment" or "increment_from"; remove one`)
	}
	l.fallback, l.from = 0, readNumberPath(from)
}

// readRateLimit reads a tool's "rate_limit", in either form.
func readRateLimit(n *jsonc.Node, tool, reason string) *Limit {
	l := newLimit(n, reason)
	l.Counter = tool + "_rate"
	if n.Kind == rawjson.Object {
		n.Object("max", "window")
		l.readRate(n)
		return l
	}
	count, window, _ := strings.Cut(n.Literal.Text(), "/")
	most, err := strconv.ParseInt(strings.TrimSpace(count), 10, 64)
	l.Max, l.Window = most, namedWindows[strings.ToLower(strings.TrimSpace(window))]
	if err != nil || most < 1 || most > maxWhole || l.Window == 0 {
		n.MustBe(`like "10/minute" (per second, minute, hour or day) or {"max": 10, "window": 60}`)
		l.Max = 0
	}
	return l
}

// checkCounters takes limits in the order of the file.
func checkCounters(limits []*Limit, problems *diag.Problems) {
	firsts := map[counterID]*Limit{}
	for _, l := range limits {
		if l.Counter == "" || l.Window == 0 || l.Scope == "" || l.Max == 0 {
			continue // already reported
		}
		if first := firsts[l.counterID()]; first == nil {
			firsts[l.counterID()] = l
		} else if first.Max != l.Max {
			problems.Add(l.At, "the counter %s has max %d here but %d on line %d; make them agree, or rename one counter",
				quote(l.Counter), l.Max, first.Max, first.At.Line)
		}
	}
}
