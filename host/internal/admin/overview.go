package admin

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

func (a *API) overview(r *request) (any, error) {
	span := cmp.Or(r.URL.Query().Get("range"), "1h")
	t := a.tallies[span]
	if t == nil {
		return nil, failf(http.StatusBadRequest, "range must be 15m, 1h, 6h, 24h or 7d")
	}
	log, err := audit.OpenReader(a.fixed.DataDir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	counted, err := t.chart(log, a.Now(), countPerRequest)
	if err != nil {
		return nil, err
	}
	pending, err := a.Approvals.Count(r.Context())
	status := a.Gateway.Status(r.Context())
	return struct {
		Range string `json:"range"`
		chart
		Pending    int            `json:"pending"`
		Upstreams  []upstreamView `json:"upstreams"`
		ReportMode []string       `json:"report_mode"`
		ops.Status
	}{span, counted, pending, viewUpstreams(r.set.Config, status), status.ReportMode, status}, err
}

// countPerRequest bounds the decisions that one request decodes. The next goes on from there.
const countPerRequest = 100_000

// tally counts the log's decisions over one range, each of them once.
type tally struct {
	width   time.Duration // of a bucket
	buckets int

	mu     sync.Mutex
	counts map[int64]counts // by the bucket's start, in Unix seconds
	last   time.Time        // of the last decision counted
	atLast int              // how many have been counted with just that time
}

type counts struct {
	Allowed int `json:"allowed"`
	Denied  int `json:"denied"`
	Held    int `json:"held"` // told to wait for a person
}

type bucket struct {
	Time time.Time `json:"time"`
	counts
}

type chart struct {
	BucketSeconds int `json:"bucket_s"`
	counts
	Buckets []bucket `json:"buckets"`
	Partial bool     `json:"partial"`
}

func newTallies() map[string]*tally {
	of := func(span, width time.Duration) *tally {
		return &tally{width: width, buckets: int(span / width), counts: map[int64]counts{}}
	}
	return map[string]*tally{
		"15m": of(15*time.Minute, 15*time.Second),
		"1h":  of(time.Hour, time.Minute),
		"6h":  of(6*time.Hour, 5*time.Minute),
		"24h": of(24*time.Hour, 30*time.Minute),
		"7d":  of(7*24*time.Hour, 3*time.Hour),
	}
}

var errBudgetSpent = errors.New("enough has been counted for one request")

func (t *tally) chart(log *audit.Reader, now time.Time, budget int) (chart, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	start := now.UTC().Truncate(t.width).Add(-time.Duration(t.buckets-1) * t.width)
	maps.DeleteFunc(t.counts, func(at int64, _ counts) bool { return at < start.Unix() })
	if t.last.Before(start) {
		t.last, t.atLast = start, 0
	}
	err := t.catchUp(log, budget)
	c := chart{BucketSeconds: int(t.width.Seconds()), Partial: errors.Is(err, errBudgetSpent)}
	if err != nil && !c.Partial {
		return c, err
	}
	for at := start; len(c.Buckets) < t.buckets; at = at.Add(t.width) {
		n := t.counts[at.Unix()]
		c.Buckets = append(c.Buckets, bucket{at, n})
		c.Allowed, c.Denied, c.Held = c.Allowed+n.Allowed, c.Denied+n.Denied, c.Held+n.Held
	}
	return c, nil
}

func (t *tally) catchUp(log *audit.Reader, budget int) error {
	known := t.atLast
	return log.Each(audit.Filter{Since: t.last}, func(d *audit.Decision) error {
		if known > 0 && d.Time.Equal(t.last) {
			known--
			return nil
		}
		if budget--; budget < 0 {
			return errBudgetSpent
		}
		t.add(d)
		return nil
	})
}

func (t *tally) add(d *audit.Decision) {
	if d.Time.After(t.last) {
		t.last, t.atLast = d.Time, 0
	}
	if d.Time.Equal(t.last) {
		t.atLast++
	}
	at := d.Time.Truncate(t.width).Unix()
	n := t.counts[at]
	switch {
	case d.Decision == audit.Allow:
		n.Allowed++
	case d.Code == string(policy.ApprovalPending):
		n.Held++
	default:
		n.Denied += int(d.Requests())
	}
	t.counts[at] = n
}
