package gate

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	shortestSecret = 4  // or a value such as "a" would garble every reason
	tellingStart   = 12 // this much of a secret's start counts as quoting it
)

// scrub keeps redacted arguments out of the logs when a plugin quotes them. It is
// for plugins' text only, since it lets an agent blank any words that it can foresee.
func (p *passage) scrub(text string) string {
	quoted := map[string]bool{}
	note := func(secret string) {
		start := secret[:min(len(secret), tellingStart)]
		if len(start) < shortestSecret || !strings.Contains(text, start) {
			return
		}
		if strings.Contains(text, secret) {
			quoted[secret] = true
		}
		quoted[commonStart(text[strings.LastIndex(text, start):], secret)] = true // the text may have been cut short
	}
	eachRedacted(p.Arguments, p.Rules.Redact(p.Arguments), note)
	if p.rewriter != nil {
		eachRedacted(p.judged.Arguments, p.Rules.Redact(p.judged.Arguments), note)
	}
	return diag.Blanker(slices.Collect(maps.Keys(quoted))).Replace(text)
}

func commonStart(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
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
