package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	warningInterval = time.Minute
	namedLosers     = 5
	// pruneActSize is more than an audit.prune act takes.
	pruneActSize = 1 << 10
	// unboundedAge stands in for an age bound where there is none.
	unboundedAge = 365 * 24 * time.Hour
)

// Pruning is what the size bound has removed before its age, since the log was
// opened. A decision and its outcome count as one record.
type Pruning struct {
	Records int64     `json:"records"`
	Acts    int64     `json:"acts"` // among them
	Last    time.Time `json:"last,omitzero"`
	Grants  []Loss    `json:"grants,omitempty"` // the five that lost most, most first
}

// Loss is how many records a grant lost. Among thousands of grants it is a lower bound.
type Loss struct {
	Grant   string `json:"grant"` // empty for requests that had none
	Records int64  `json:"records"`
}

// Pruned is what has been pruned early.
func (l *Log) Pruned() Pruning {
	l.mu.Lock()
	defer l.mu.Unlock()
	lost := l.early.lost
	return Pruning{Records: lost.total, Acts: lost.owners[acts], Last: l.early.last, Grants: lost.largest()}
}

func (a account) largest() (largest []Loss) {
	grants := slices.DeleteFunc(slices.Collect(maps.Keys(a.owners)), func(o owner) bool { return !o.isGrant() })
	slices.SortFunc(grants, func(x, y owner) int { return cmp.Or(cmp.Compare(a.owners[y], a.owners[x]), cmp.Compare(x, y)) })
	for _, o := range grants[:min(len(grants), namedLosers)] {
		largest = append(largest, Loss{rawjson.Value(o).Text(), a.owners[o]})
	}
	return largest
}

// whose is a list such as "900 of bob, 3 without a grant".
func (a account) whose() string {
	var parts []string
	others := a.total - a.owners[acts]
	for _, loss := range a.largest() {
		whose := "of " + clip(loss.Grant, maxWord)
		if loss.Grant == "" {
			whose = "without a grant"
		}
		parts, others = append(parts, fmt.Sprint(loss.Records, " ", whose)), others-loss.Records
	}
	if others > 0 {
		parts = append(parts, fmt.Sprint(others, " of other grants"))
	}
	if a.owners[acts] > 0 {
		parts = append(parts, fmt.Sprint(a.owners[acts], " acts"))
	}
	return strings.Join(parts, ", ")
}

// notice gathers losses between two announcements.
type notice struct {
	account
	at    time.Time // of the last
	pause time.Duration
}

func (n *notice) isDue(now time.Time) bool { return n.total > 0 && now.Sub(n.at).Abs() >= n.pause }

// early is the record of pruning before the age bound.
type early struct {
	lost         account
	last         time.Time
	warning, act notice
}

func (e *early) add(dropped account, now time.Time) {
	if dropped.total > 0 {
		e.last = now
		e.lost.merge(dropped)
		e.warning.merge(dropped)
		e.act.merge(dropped)
	}
}

// announce says what was pruned since it last did, if that is due. The caller holds mu.
func (l *Log) announce(now time.Time) {
	if n := &l.early.warning; n.isDue(now) {
		l.options.Log.Warn("the audit log is full, so records were pruned before audit_age; raise bounds.audit_size or slow the grants that wrote most",
			"records", n.total, "whose", n.whose())
		*n = notice{at: now, pause: warningInterval}
	}
	if n := &l.early.act; n.isDue(now) {
		act := Act{Actor: self, Action: "audit.prune", Detail: fmt.Sprintf("audit_size took %d records before audit_age: %s", n.total, n.whose())}
		if largest := n.largest(); len(largest) > 0 {
			act.Subject = clip(largest[0].Grant, maxWord)
		}
		if _, err := l.write(now, &entry{kind: typeAct, fields: act.appendFields(nil)}); err == nil {
			*n = notice{at: now, pause: max(warningInterval, min(2*n.pause, l.longestPause()))}
		}
	}
}

// longestPause spaces audit.prune acts so that, over the age bound, they fill at most one part of the log.
func (l *Log) longestPause() time.Duration {
	return cmp.Or(l.options.MaxAge, unboundedAge) / time.Duration(max(1, l.parts(1)/pruneActSize))
}
