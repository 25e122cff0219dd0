package credential

import (
	"math/bits"
	"strings"
)

// A token is a credential that is one of some prefixes and then a body.
type token struct {
	prefixes string
	body     *class
	length   int  // the body's least
	word     bool // the prefix also occurs inside words, so it counts only at the start of one
}

var tokens = []token{
	{"AKIA ASIA", keyID, 16, true},                                            // AWS
	{"AIza", base64URL, 35, true},                                             // Google
	{"ya29. GOCSPX-", dotted, 28, false},                                      // Google OAuth
	{"dop_v1_ doo_v1_ dor_v1_", hex, 64, false},                               // DigitalOcean
	{"ghp_ gho_ ghu_ ghs_ ghr_", alphanumeric, 36, false},                     // GitHub
	{"github_pat_", base64URL, 60, false},                                     // GitHub
	{"glpat- gldt- glrt-", dotted, 20, false},                                 // GitLab
	{"npm_", alphanumeric, 36, false},                                         // npm
	{"pypi-AgE", base64URL, 50, false},                                        // PyPI
	{"xoxb- xoxp- xoxa- xoxs- xapp-1-", base64URL, 24, false},                 // Slack
	{"sk_live_ rk_live_", alphanumeric, 24, false},                            // Stripe
	{"sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1-", base64URL, 32, true}, // LLM APIs
	{"sk- gsk_ xai-", alphanumeric, 32, true},                                 // LLM APIs
	{"hf_", alphanumeric, 34, false},                                          // Hugging Face
	{"ak- as-", alphanumeric, 20, true},                                       // Modal
	{"toolgate_ toolgate_admin_", hex, 64, false},
	{"toolgate_access1. toolgate_refresh1. toolgate_code1.", dotted, 16, false},
}

// A form is a kind of credential, found by a fixed text of three bytes or more.
type form struct {
	anchor string
	match  func(text string, anchorStart, anchorEnd int) span
}

// An index has, for each of an anchor's first three bytes, a bit for each form that has it there.
type index struct {
	forms [64]form
	bytes [3][256]uint64
}

var anchors = newIndex()

func newIndex() *index {
	all := []form{
		{"eyJ", matchJWT}, {"-----BEGIN ", matchPrivateKey}, {"Bearer ", matchBearer},
		{" --", matchFlag}, {"@tcp(", matchDSN}, {"@unix(", matchDSN}, {"oracle:", matchOracle},
	}
	for _, t := range tokens {
		for prefix := range strings.FieldsSeq(t.prefixes) {
			all = append(all, form{prefix, t.match})
		}
	}
	var x index
	for i, f := range all {
		x.forms[i] = f
		for place := range x.bytes {
			x.bytes[place][f.anchor[place]] |= 1 << i
		}
	}
	return &x
}

func (x *index) at(text string, i int) uint64 {
	return x.bytes[0][text[i]] & x.bytes[1][text[i+1]] & x.bytes[2][text[i+2]]
}

func match(text string, i int, candidates uint64) span {
	for ; candidates != 0; candidates &= candidates - 1 {
		if f := &anchors.forms[bits.TrailingZeros64(candidates)]; strings.HasPrefix(text[i:], f.anchor) {
			if secret := f.match(text, i, i+len(f.anchor)); secret.found() {
				return secret
			}
		}
	}
	return span{}
}

// match asks more of a body that the text's end may have cut, since "npm_install" ends there too.
func (t token) match(text string, start, body int) span {
	if t.word && !startsWord(text, start) {
		return span{}
	}
	end := t.body.skip(text, body)
	if n := end - body; n >= t.length || n >= 4 && isCut(text, end) || end == len(text) && looksRandom(text[body:]) {
		return span{start, end}
	}
	return span{}
}

// startsWord also holds after an escape: \n, \u001b, %20, or a terminal's ESC[0m.
func startsWord(text string, i int) bool {
	if i == 0 || !alphanumeric[text[i-1]] {
		return true
	}
	before := text[max(0, i-16) : i-1]
	return strings.HasSuffix(before, `\`) || i >= 3 && text[i-3] == '%' || i >= 6 && text[i-6:i-4] == `\u` ||
		strings.HasSuffix(strings.TrimRight(before, digitSet+";"), "[")
}

// matchJWT takes any base64 of a JSON object, since a cut may have left only the first part.
func matchJWT(text string, start, body int) span {
	if end := dotted.skip(text, body); end-body >= 12 {
		return span{start, start + len(strings.TrimRight(text[start:end], "."))}
	}
	return span{}
}

// matchPrivateKey is a PEM block or, if it has no footer, the rest of the text.
func matchPrivateKey(text string, start, label int) span {
	const dashes = "-----"
	name, rest, _ := strings.Cut(text[label:], dashes)
	if !strings.HasSuffix(name, "PRIVATE KEY") && !strings.HasSuffix(name, "PRIVATE KEY BLOCK") {
		return span{}
	}
	_, rest, _ = strings.Cut(rest, dashes+"END ")
	_, rest, _ = strings.Cut(rest, dashes)
	return span{start, len(text) - len(rest)}
}

func matchBearer(text string, _, start int) span {
	if end := bearer.skip(text, start); looksRandom(text[start:end]) || isCut(text, end) {
		return span{start, end}
	}
	return span{}
}
