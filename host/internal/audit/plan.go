package audit

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// protectedShare is the part of the size bound below which a grant loses nothing.
	protectedShare = 100
	// maxInputs bounds a step, so that writers who wait for room soon get some.
	maxInputs  = 8
	everything = math.MaxInt64
)

// quota is how many bytes of their oldest records owners are to lose.
type quota struct {
	owners tally
	anyone int64 // from any grant, when there are too many to tell which wrote most
}

func (q *quota) wants(o owner) bool { return q.owners[o] > 0 || q.anyone > 0 && o.isGrant() }

func (q *quota) charge(o owner, size int64) {
	if q.owners[o] > 0 {
		q.owners[o] -= size
	} else if o.isGrant() {
		q.anyone -= size
	}
}

// apportion shares a need for room among those who hold most. Acts and small
// grants give nothing while they fit in half the bound, unless that has failed to
// make room. After that acts still keep their half.
func apportion(all account, need, bound int64, protect bool) quota {
	need -= all.owners[nobody]
	givers := maps.Clone(all.owners)
	maps.DeleteFunc(givers, func(o owner, held int64) bool { return !o.isGrant() || held < bound/protectedShare })
	// The margin covers what tallies understate.
	protect = protect && all.total-all.owners[nobody]-givers.sum() <= bound/2+bound/sizeParts
	if !protect {
		givers = maps.Clone(all.owners)
		delete(givers, nobody)
		givers[acts] = max(0, givers[acts]-bound/2)
	}
	q := quota{owners: level(givers, need)}
	if !protect {
		q.anyone = need - q.owners.sum()
	}
	q.owners[nobody] = all.owners[nobody]
	return q
}

// level takes need from the top: it cuts every holding down to one height.
func level(held tally, need int64) tally {
	amounts := append(slices.Collect(maps.Values(held)), 0)
	slices.Sort(amounts)
	var height, above int64
	for n := 1; n < len(amounts); n++ {
		above += amounts[len(amounts)-n]
		if height = max(0, (above-need)/int64(n)); height >= amounts[len(amounts)-n-1] {
			break
		}
	}
	cuts := tally{}
	for o, amount := range held {
		if amount > height {
			cuts[o] = amount - height
		}
	}
	return cuts
}

// input is a segment to rewrite, and what to leave out of it.
type input struct {
	extent
	quota quota
	frees int64
}

// split moves to a segment as much of the quota as it can meet.
func (q *quota) split(e extent, held account) input {
	in := input{extent: e, quota: quota{owners: tally{nobody: everything}}}
	ofGrants := held.total - held.owners[acts] - held.owners[nobody]
	for o, amount := range held.owners {
		cut := min(q.owners[o], amount)
		if cut <= 0 {
			continue
		}
		q.owners[o] -= cut
		in.frees += cut
		if in.quota.owners[o] = cut; cut == amount {
			in.quota.owners[o] = everything // also what the tally missed
		}
		if o.isGrant() {
			ofGrants -= cut
		}
	}
	in.quota.anyone = max(0, min(q.anyone, ofGrants))
	q.anyone -= in.quota.anyone
	in.frees += in.quota.anyone
	return in
}

// remains is about the most that rewriting leaves: a gap is under half of the shortest record.
func (in input) remains() int64 { return min(in.size, (in.size-in.frees)*3/2) }

// steps groups the segments that lose records with small neighbours, each group to become one segment.
func (l *Log) steps(segments []extent, c *census, q quota) (steps [][]input) {
	var step []input
	var size int64
	end := func() {
		if len(step) > 1 || len(step) == 1 && step[0].frees > 0 {
			steps = append(steps, step)
		}
		step, size = nil, 0
	}
	for _, e := range segments {
		in := q.split(e, c.segments[e.number])
		if in.frees == 0 && in.size > l.segmentSize()/2 {
			end()
			continue
		}
		if len(step) > 0 && (len(step) == maxInputs || size+in.remains() > l.segmentSize() || !l.canJoin(step, e)) {
			end()
		}
		step, size = append(step, in), size+in.remains()
	}
	end()
	return steps
}

// canJoin refuses what would hide a removed segment, let time run backwards
// within one, or keep its first records long past their age.
func (l *Log) canJoin(step []input, next extent) bool {
	before := step[len(step)-1]
	times := []time.Time{before.started, before.last, next.started, next.last}
	return next.first == before.number+1 && slices.IsSortedFunc(times, time.Time.Compare) &&
		(l.options.MaxAge <= 0 || next.last.Sub(step[0].started) <= l.options.MaxAge/ageParts)
}
