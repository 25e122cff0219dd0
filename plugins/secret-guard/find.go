package main

import (
	"math/bits"
	"strings"
)

// A form is a kind of credential, found by a fixed text of three bytes or more that it contains.
type form struct {
	anchor string
	match  func(text string, anchorStart, anchorEnd int) (span, bool)
}

// An index finds forms by the start of their anchors.
type index struct {
	forms [64]form
	// For each of an anchor's first three bytes, a bit for each form that has it there.
	first, second, third [256]uint64
}

var known = newIndex()

func newIndex() *index {
	all := []form{{".eyJ", matchJWT}, {"://", matchPassword}, {dashes + "BEGIN ", matchPrivateKey}}
	for _, t := range tokens {
		for prefix := range strings.FieldsSeq(t.prefixes) {
			all = append(all, form{prefix, t.match})
		}
	}
	var x index
	for i, f := range all {
		bit := uint64(1) << i
		x.first[f.anchor[0]] |= bit
		x.second[f.anchor[1]] |= bit
		x.third[f.anchor[2]] |= bit
		x.forms[i] = f
	}
	return &x
}

func (x *index) fits(a, b, c byte) uint64 { return x.first[a] & x.second[b] & x.third[c] }

// skip passes the text from i that starts no anchor. It tests eight places at a time,
// since in Wasm each turn of a loop is costly.
func (x *index) skip(text string, i int) int {
	for ; i+10 <= len(text); i += 8 {
		s := text[i:][:10]
		if x.fits(s[0], s[1], s[2])|x.fits(s[1], s[2], s[3])|x.fits(s[2], s[3], s[4])|x.fits(s[3], s[4], s[5])|
			x.fits(s[4], s[5], s[6])|x.fits(s[5], s[6], s[7])|x.fits(s[6], s[7], s[8])|x.fits(s[7], s[8], s[9]) != 0 {
			break
		}
	}
	return i
}

// find returns the credentials in plain text, in one pass.
func find(text string) spans {
	var found spans
	for i := 0; i+3 <= len(text); {
		i = known.skip(text, i)
		for stop := min(i+8, len(text)-2); i < stop; i++ {
			for fits := known.fits(text[i], text[i+1], text[i+2]); fits != 0; fits &= fits - 1 {
				f := &known.forms[bits.TrailingZeros64(fits)]
				end := i + len(f.anchor)
				if end > len(text) || end > i+3 && (text[i+3] != f.anchor[3] || text[i:end] != f.anchor) {
					continue
				}
				if secret, ok := f.match(text, i, end); ok {
					found, i = found.add(secret), resume(text, i, secret)
					break
				}
			}
		}
	}
	return found
}

// resume returns the last offset that needs no more searching once the anchor at i has led to secret.
func resume(text string, i int, secret span) int {
	if text[i] == ':' { // the user name before a password may be a token
		return i
	}
	return secret.end - 1
}
