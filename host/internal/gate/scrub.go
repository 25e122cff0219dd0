package gate

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// shortestSecret keeps a value such as "a" from garbling every reason.
const shortestSecret = 4

// scrub keeps redacted arguments out of the logs when a plugin quotes them. It is
// for plugins' text only, since it lets an agent blank any words that it can foresee.
func (p *passage) scrub(text string) string {
	quoted := map[string]bool{}
	note := func(secret string) {
		if len(secret) >= shortestSecret && strings.Contains(text, secret) {
			quoted[secret] = true
		}
	}
	eachRedacted(p.Arguments, p.Rules.Redact(p.Arguments), note)
	if p.rewriter != nil {
		eachRedacted(p.judged.Arguments, p.Rules.Redact(p.judged.Arguments), note)
	}
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(quoted), longestFirst) {
		pairs = append(pairs, secret, "[redacted]")
	}
	return strings.NewReplacer(pairs...).Replace(text) // one pass, so the text cannot be made to grow on itself
}

// eachRedacted visits the strings and numbers of whole that shown leaves out. The
// two have the same shape but for strings that stand in shown for a value of whole.
func eachRedacted(whole, shown wire.Value, visit func(string)) {
	if bytes.Equal(whole, shown) {
		return
	}
	wholes, showns := jsontext.NewDecoder(bytes.NewBuffer(whole)), jsontext.NewDecoder(bytes.NewBuffer(shown))
	for {
		kept, err := showns.ReadToken()
		if err != nil {
			return
		}
		for depth, first := wholes.StackDepth(), true; first || kept.Kind() == '"' && wholes.StackDepth() > depth; first = false {
			token, err := wholes.ReadToken()
			if err != nil {
				return
			}
			if kind := token.Kind(); kept.Kind() == '"' && (kind == '"' || kind == '0') && token.String() != kept.String() {
				visit(token.String())
			}
		}
	}
}
