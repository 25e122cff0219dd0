package main

// A span is where a credential stands in a text.
type span struct {
	start, end int
	kind       string // as in "a GitHub token"
}

// spans are in order and do not overlap.
type spans []span

// add appends next, merged with the last spans where it overlaps them.
func (s spans) add(next span) spans {
	for len(s) > 0 && s[len(s)-1].end > next.start {
		last := s[len(s)-1]
		s, next = s[:len(s)-1], span{min(last.start, next.start), max(last.end, next.end), last.kind}
	}
	return append(s, next)
}

func (s spans) union(other spans) spans {
	all := make(spans, 0, max(len(s), len(other)))
	for len(s)+len(other) > 0 {
		if len(s) == 0 || len(other) > 0 && other[0].start < s[0].start {
			s, other = other, s
		}
		all, s = all.add(s[0]), s[1:]
	}
	return all
}
