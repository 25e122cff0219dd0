package main

import (
	"slices"
	"strconv"
)

// A release is a version made of numbers alone. Pre-releases, local versions and epochs
// are never read as one, so they are never compared with a bound.
type release []int

// parseRelease refuses leading zeros, on whose order the managers disagree.
func parseRelease(version string) (release, bool) {
	var r release
	c := cursor{version}
	for more := true; more; more = c.eat(".") {
		text := c.take(digits)
		n, err := strconv.Atoi(text)
		if err != nil || len(text) > 1 && text[0] == '0' {
			return nil, false
		}
		r = append(r, n)
	}
	return r, c.done()
}

// A bound is one comparison that a release must pass. Only as many numbers count as the limit has: 1.2.9 equals 1.2.
type bound struct {
	operator string // <, <=, =, !=, >= or >
	limit    release
}

func (b bound) holds(r release) bool {
	order := slices.Compare(r[:min(len(r), len(b.limit))], b.limit)
	switch b.operator {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case "!=":
		return order != 0
	case ">=":
		return order >= 0
	case ">":
		return order > 0
	}
	return order == 0
}

// series is the releases from first on that share its first n numbers.
func series(first release, n int) []bound {
	return []bound{{">=", first}, {"=", first[:n]}}
}

// A versioning is how one package manager reads versions. Its functions get only text that the manager's grammar accepted.
type versioning struct {
	// bounds reads an entry's constraint. It returns none for one exact version that is not a release.
	bounds func(constraint string) ([]bound, bool)

	// pin returns the release that a request installs, if there can be only one. It is nil if bounds never returns any.
	pin func(constraint string) (release, bool)

	forms, pinForm string // for messages
}

// admits reports whether every version that constraint could install is one that e allows.
func (v versioning) admits(e entry, constraint string) bool {
	if e.constraint == "" || e.constraint == constraint {
		return true
	}
	if len(e.bounds) == 0 {
		return false
	}
	r, ok := v.pin(constraint)
	return ok && !slices.ContainsFunc(e.bounds, func(b bound) bool { return !b.holds(r) })
}
