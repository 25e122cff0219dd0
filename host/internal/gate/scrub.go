package gate

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	shortestSecret = 4 // or a value such as "a" would garble every reason
	maxTested      = 32
	tellingStart   = 12 // this much of a secret's start counts as quoting it
)

// scrub keeps redacted arguments out of the logs when a plugin prints them.
func (d *Decision) scrub(text string) string { return diag.Blanker(d.quotedIn(text)).Replace(text) }

// reasonToKeep is a plugin's reason without the redacted arguments that it quotes. An
// agent could blank any words by sending them as such an argument, so the plugin is
// asked again without them: what it still says is its own.
func (d *Decision) reasonToKeep(ctx context.Context, check checkFunc, in plugin.Input, reason string) string {
	quoted := d.quotedIn(reason)
	if len(quoted) == 0 {
		return reason
	}
	// The longest few bound the work, and a shorter part counts as the plugin's own within one of them.
	slices.SortFunc(quoted, func(a, b string) int { return len(b) - len(a) })
	tested := quoted[:min(len(quoted), maxTested)]
	blank := (*rawjson.Redactor)(nil).With(tested...)
	in.Result, in.Handle = blank.Value(in.Result), blank.Value(in.Handle)
	var own []string
	for _, in.Arguments = range []rawjson.Value{blank.Value(in.Arguments), d.Target.Rules.Redact(in.Arguments)} {
		verdict, err := check(ctx, &in)
		for _, words := range tested {
			if err == nil && strings.Contains(verdict.Reason, words) && !standsAsNumber(words, &in) {
				own = append(own, words)
			}
		}
	}
	return diag.Blanker(slices.DeleteFunc(quoted, func(words string) bool {
		return slices.ContainsFunc(own, func(longer string) bool { return strings.Contains(longer, words) })
	})).Replace(reason)
}

// standsAsNumber reports whether the input may still show the words, which the redactor leaves outside strings.
func standsAsNumber(words string, in *plugin.Input) bool {
	return strings.Trim(words, "0123456789+-.eE") == "" &&
		slices.ContainsFunc([]rawjson.Value{in.Arguments, in.Result, in.Handle}, func(v rawjson.Value) bool { return bytes.Contains(v, []byte(words)) })
}

// quotedIn is the parts of redacted arguments that stand in a text.
func (d *Decision) quotedIn(text string) []string {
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
	eachRedacted(d.Arguments, d.Target.Rules.Redact(d.Arguments), note)
	if d.rewriter != nil {
		eachRedacted(d.judged.Arguments, d.Target.Rules.Redact(d.judged.Arguments), note)
	}
	return slices.Collect(maps.Keys(quoted))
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
func eachRedacted(whole, shown rawjson.Value, visit func(string)) {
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
