package policy

import (
	"bytes"
	"encoding/binary"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// Some servers and file systems take "e" and a combining accent for "é", and some
// do not. So text is judged twice: as sent against the policy as written, and
// with both in Unicode's composed form (NFC).

// truth is the answer of both readings. Its order makes "and" min, and "or" max.
type truth int8

const (
	no        truth = iota
	ambiguous       // the readings disagree
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func isASCII(text []byte) bool {
	var seen uint64
	for ; len(text) >= 8; text = text[8:] {
		seen |= binary.LittleEndian.Uint64(text)
	}
	for _, c := range text {
		seen |= uint64(c)
	}
	return seen&0x8080808080808080 == 0
}

// compose is v with every string in NFC, but for the names of members, which
// member compares. It is not exact if a letter has more than 30 marks: package
// norm then inserts a joiner, where a server would go on composing.
func compose(v rawjson.Value) (composed rawjson.Value, exact bool) {
	if isASCII(v) && !bytes.Contains(v, []byte(`\u`)) {
		return v, true
	}
	const joiner = "\u034f"
	exact, done := true, 0
	for start := 0; start < len(v); start++ {
		if v[start] != '"' {
			continue
		}
		end := rawjson.StringEnd(v, start)
		if text := rawjson.Unquote(v[start:end]); !bytes.HasPrefix(v[end:], []byte(":")) && !norm.NFC.IsNormal(text) {
			normal := norm.NFC.Bytes(text)
			exact = exact && bytes.Count(normal, []byte(joiner)) == bytes.Count(text, []byte(joiner))
			composed, done = rawjson.AppendQuote(append(composed, v[done:start]...), string(normal)), end
		}
		start = end - 1
	}
	if composed == nil {
		return v, true
	}
	return append(composed, v[done:]...), exact
}

// composeOperand is operand in NFC, or nil if that changes nothing.
func composeOperand(op string, operand *jsonc.Node) *jsonc.Node {
	written := operand.Value()
	composed, _ := compose(written)
	if op == "regex" && !bytes.Equal(composed, written) {
		pattern := composePattern(operand.Text())
		if _, err := regexp.Compile(pattern); err != nil || pattern == operand.Text() {
			return nil
		}
		composed = rawjson.Quote(pattern)
	}
	if bytes.Equal(composed, written) {
		return nil
	}
	return jsonc.Read("", composed, new(diag.Problems))
}

// patternPart is an escape, a class, or a run of anything else.
var patternPart = regexp.MustCompile(`(?s)\\.|\[(?:\\.|[^\]])*\]|[^\\\[]+`)

// composePattern leaves a class with a range alone, since composing would move the range's ends.
func composePattern(pattern string) string {
	return patternPart.ReplaceAllStringFunc(pattern, func(part string) string {
		if part[0] == '[' && strings.Contains(part, "-") {
			return part
		}
		return norm.NFC.String(part)
	})
}

// hasOtherForms reports whether a different string can have the same NFC as name.
// In ASCII only ";" and "`" have a twin, and the Kelvin sign, which is also a case of "k".
func hasOtherForms(name string) bool {
	for i := range len(name) {
		if c := name[i]; c >= 0x80 || c == ';' || c == '`' {
			return true
		}
	}
	return false
}

// sameName reports whether some server would read a member called sent as name.
func sameName(sent, name string) bool {
	return strings.EqualFold(sent, name) || hasOtherForms(name) && strings.EqualFold(norm.NFC.String(sent), norm.NFC.String(name))
}

// indexToolNames lets respelled find each tool that the policy names.
func (p *Policy) indexToolNames() {
	p.spellings = map[string][]string{}
	for _, names := range []iter.Seq[string]{maps.Keys(p.tools), maps.Keys(p.hidden), maps.Keys(p.handleRules)} {
		for name := range names {
			composed := norm.NFC.String(name)
			p.spellings[composed] = append(p.spellings[composed], name)
		}
	}
}

// respelled denies a tool that the policy names, but only in another Unicode form.
func (p *Policy) respelled(tool string) *Denial {
	if !hasOtherForms(tool) {
		return nil
	}
	names := p.spellings[norm.NFC.String(tool)]
	if len(names) == 0 || slices.Contains(names, tool) {
		return nil
	}
	d := toolDenial(tool, DefaultRule, "")
	d.Hidden = slices.ContainsFunc(names, func(name string) bool { return p.hiddenBy(name) != "" })
	return d
}
