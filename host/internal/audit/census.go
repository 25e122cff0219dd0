package audit

import "maps"

// maxStraddling bounds the calls that are remembered across segments.
const maxStraddling = 1 << 17

// census is what the pruner has learnt of the segments. It is rebuilt after a start.
type census struct {
	segments map[int64]account // who holds how many bytes of each
	// straddling has the kept decisions whose outcome is not in their segment, since an outcome names no grant.
	straddling map[id]owner
	overflowed bool // so an outcome's decision may be kept, and yet not be known
}

// forgetBefore drops what is known of segments that have expired.
func (c *census) forgetBefore(oldest extent) {
	maps.DeleteFunc(c.segments, func(number int64, _ account) bool { return number < oldest.number })
	maps.DeleteFunc(c.straddling, func(call id, _ owner) bool {
		stamp, _ := stampOf(call[:])
		return stamp < oldest.stamp
	})
}

// fate is whose a decision is, and whether it stays.
type fate struct {
	owner owner
	kept  bool
}

// sieve decides, in order, which lines of some segments stay, and counts them.
// It changes the census only in commit, so that a failed rewrite leaves no trace.
type sieve struct {
	census  *census
	quota   quota       // of the segment being read
	open    map[id]fate // the decisions whose outcome has not come
	joined  []id        // straddling calls whose outcome has come
	kept    account     // in bytes
	dropped account     // in records
}

func (c *census) newSieve() *sieve {
	return &sieve{census: c, open: map[id]fate{}}
}

// keeps reports whether a line stays. An outcome goes with its decision.
func (s *sieve) keeps(line []byte) bool {
	size := int64(len(line) + 1)
	var is fate
	switch f, ok := parseFrame(line); {
	case isGap(line), ok && f.is(typeSegment):
		return false
	case !ok:
		is = s.judge(nobody, size)
	case f.is(typeOutcome):
		is = s.follow(f.concludes(), size)
	case f.is(typeDecision):
		grant, awaitsOutcome := f.call()
		if is = s.judge(grant, size); awaitsOutcome {
			s.open[id(f.id)] = is
		}
	default:
		is = s.judge(acts, size)
	}
	if is.kept {
		s.kept.add(is.owner, size)
	}
	return is.kept
}

func (s *sieve) judge(o owner, size int64) fate {
	if !s.quota.wants(o) {
		return fate{o, true}
	}
	s.quota.charge(o, size)
	if o != nobody {
		s.dropped.add(o, 1)
	}
	return fate{o, false}
}

func (s *sieve) follow(call id, size int64) fate {
	grant, straddles := s.census.straddling[call]
	is, near := s.open[call]
	switch {
	case near:
		delete(s.open, call)
		if straddles {
			s.joined = append(s.joined, call)
		}
	case straddles:
		is = fate{grant, true}
	case s.census.overflowed:
		is = fate{noGrant, !s.quota.wants(noGrant)}
	default:
		is = fate{nobody, !s.quota.wants(nobody)}
	}
	if !is.kept {
		s.quota.charge(is.owner, size)
	}
	return is
}

// commit notes that the lines which were kept are now the segment with the number.
func (s *sieve) commit(number int64) {
	c := s.census
	c.segments[number] = s.kept
	for _, call := range s.joined {
		delete(c.straddling, call)
	}
	for call, is := range s.open {
		switch {
		case !is.kept:
			delete(c.straddling, call)
		case len(c.straddling) < maxStraddling:
			c.straddling[call] = is.owner
		default:
			c.overflowed = true
		}
	}
}
