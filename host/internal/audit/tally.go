package audit

import (
	"bytes"
	"maps"
	"slices"
)

// An owner is whom a record counts against: a grant, by its name as a JSON
// string, or one of these.
type owner string

const (
	noGrant owner = `""`
	acts    owner = "acts"   // and types that this version does not know
	nobody  owner = "nobody" // damaged lines, and outcomes whose decision is gone
)

func (o owner) isGrant() bool { return o != acts && o != nobody }

// maxOwners bounds a tally, however many grants there are.
const maxOwners = 2048

// tally is an amount for each owner. Past maxOwners it forgets the smaller half
// (Misra and Gries's summary). It never overstates, so no small grant is taken for
// a large one, and it understates by at most 2/maxOwners of all that was added.
type tally map[owner]int64

func (t tally) add(o owner, amount int64) {
	if t[o] += amount; len(t) <= maxOwners {
		return
	}
	median := slices.Sorted(maps.Values(t))[maxOwners/2]
	for o := range t {
		if !o.isGrant() {
			continue
		}
		if t[o] -= median; t[o] <= 0 {
			delete(t, o)
		}
	}
}

func (t tally) sum() (sum int64) {
	for _, amount := range t {
		sum += amount
	}
	return sum
}

// account is a tally, of bytes held or of records lost, with its exact total.
type account struct {
	owners tally
	total  int64 // also of owners that the tally forgot
}

func (a *account) add(o owner, amount int64) {
	if a.owners == nil {
		a.owners = tally{}
	}
	a.total += amount
	a.owners.add(o, amount)
}

func (a *account) merge(more account) {
	total := a.total + more.total
	for o, amount := range more.owners {
		a.add(o, amount)
	}
	a.total = total
}

// member cuts a string member from the start of a record's fields.
func member(fields []byte) (quoted, rest []byte) {
	_, value, _ := bytes.Cut(fields, []byte(":"))
	for i := 1; i < len(value); i++ {
		switch value[i] {
		case '\\':
			i++
		case '"':
			return value[:i+1], value[i+1:]
		}
	}
	return []byte(noGrant), nil
}

// call reads a decision's grant, and whether it awaits an outcome, from the fixed
// order of its first members. Decoding would cost more than the rest of pruning.
func (f frame) call() (grant owner, awaitsOutcome bool) {
	var values [6][]byte // grant, upstream, tool, decision, code, rule
	rest := f.line[typeStart:]
	for i := range values {
		values[i], rest = member(rest)
	}
	for _, mark := range []string{`,"method":`, `,"resumes":`, `,"count":`} {
		if bytes.HasPrefix(rest, []byte(mark)) {
			return owner(values[0]), false
		}
	}
	return owner(values[0]), string(values[3]) == `"`+Allow+`"`
}

// concludes is the id of an outcome's decision.
func (f frame) concludes() (decision id) {
	quoted, _ := member(f.line[typeStart:])
	copy(decision[:], quoted[1:])
	return decision
}
