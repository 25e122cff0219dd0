package risk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// A clue is one piece of evidence; the zero value is none. Its text quotes only
// words of the vocabulary, so a server cannot write its own verdict's reason.
type clue struct{ category, text string }

func (c *clue) raise(other clue) {
	if stricter(other.category, c.category) {
		*c = other
	}
}

// weigh applies the general rules: the strictest clue wins, and the rating is sure
// only if the name says as much.
func weigh(definition rawjson.Value) Rating {
	description := definition.Get("description").Text()
	described := fromDescription(description)
	nameWords := words(definition.Get("name").Text())
	name := fromName(nameWords, described.category == Read)
	secretInName, secretInDescription := fromSecrets(nameWords, description)
	name.raise(secretInName)
	described.raise(secretInDescription)
	best := name
	best.raise(described)
	best.raise(fromArguments(definition.Get("inputSchema"), schemaDepth))
	switch {
	case best.category == "":
		best = clue{Execute, "its definition does not say clearly what it does"}
	case best.category == Read && name.category == "":
		best = clue{Write, best.text + ", but its name does not confirm that it only reads"}
	}
	best.raise(fromWarning(description, best.category))
	best.raise(fromAnnotations(definition.Get("annotations"), best.category))

	why := best.text
	if name.category != "" && name != best {
		why = name.text + ", but " + why
	}
	why = fmt.Sprintf("%s: %s.", profiles[rank(best.category)].meaning, why)
	return Rating{Category: best.category, Why: why, Unsure: name != best}
}

func fromName(name []string, describedAsRead bool) clue {
	verb := strictestVerb(name)
	category := categoryOf(verb)
	money := slices.IndexFunc(name, func(w string) bool { return among(moneyNouns, strings.TrimSuffix(w, "s")) })
	if money >= 0 && category != Read {
		return clue{Financial, fmt.Sprintf("its name has %q and no sign of only reading", name[money])}
	}
	switch {
	case verb == "":
		return clue{}
	case category == Read && !describedAsRead && !plainlyReads(name):
		return clue{}
	}
	return clue{category, fmt.Sprintf("its name says %q", verb)}
}

// plainlyReads wants a verb that cannot be taken for a noun, as "list" can at a name's end.
func plainlyReads(name []string) bool {
	return slices.ContainsFunc(name[:max(1, len(name)-1)], func(w string) bool {
		return among(readVerbs, w) && !among(weakReads, w)
	})
}

var (
	sentenceEnd = regexp.MustCompile(`[.!?](\s|$)|\n\s*\n`)
	warning     = regexp.MustCompile(`(?i)\b(irreversibl[ey]|cannot be undone|permanently (delete|remove|erase))`)
)

// fromDescription reads the verbs that lead the first sentence and its clauses.
// Later sentences mostly speak of arguments and of other tools.
func fromDescription(description string) (best clue) {
	sentence := words(sentenceEnd.Split(strings.TrimSpace(description), 2)[0])
	for i, w := range sentence {
		leads := i == 0 || among(" and or then also ", sentence[i-1]) && !among(alsoNouns, strings.TrimSuffix(w, "s"))
		if verb := plainVerb(w); leads && verb != "" {
			best.raise(clue{categoryOf(verb), fmt.Sprintf("its description says %q", w)})
		}
	}
	return best
}

func fromWarning(description, category string) clue {
	if found := warning.FindString(description); found != "" && category != Execute {
		return clue{Destructive, fmt.Sprintf("its description says %q", diag.Visible(strings.ToLower(found)))}
	}
	return clue{}
}

// schemaDepth bounds the search for arguments, which rereads the text at each level.
const schemaDepth = 4

// fromArguments also looks into alternatives, where a schema has one shape per action.
func fromArguments(schema rawjson.Value, depth int) (best clue) {
	for name, argument := range schema.Get("properties").Members() {
		best.raise(fromArgument(strings.ToLower(name), argument, depth))
	}
	for _, alternative := range alternatives(schema, depth) {
		best.raise(fromArguments(alternative, depth-1))
	}
	return best
}

func fromArgument(name string, schema rawjson.Value, depth int) (best clue) {
	if !slices.Contains(strings.Fields(selectors+programs), name) {
		return clue{}
	}
	choices := choicesOf(schema, depth)
	switch {
	case len(choices) == 0 && among(programs, name):
		return clue{Execute, fmt.Sprintf("it takes any %q", name)}
	case len(choices) == 0 && among(" action operation ", name):
		return clue{Execute, fmt.Sprintf("its %q is not limited to a list", name)}
	}
	for _, choice := range choices {
		if verb := strictestVerb(words(choice.Text())); stricter(categoryOf(verb), Read) {
			best.raise(clue{categoryOf(verb), fmt.Sprintf("its %q can be %q", name, verb)})
		}
	}
	return best
}

func choicesOf(schema rawjson.Value, depth int) []rawjson.Value {
	choices := slices.Collect(schema.Get("enum").Elements())
	if only := schema.Get("const"); !only.Missing() {
		choices = append(choices, only)
	}
	for _, alternative := range alternatives(schema, depth) {
		choices = append(choices, choicesOf(alternative, depth-1)...)
	}
	return choices
}

func alternatives(schema rawjson.Value, depth int) (all []rawjson.Value) {
	if depth == 0 {
		return nil
	}
	for _, key := range []string{"anyOf", "oneOf", "allOf"} {
		all = slices.AppendSeq(all, schema.Get(key).Elements())
	}
	return all
}

// fromAnnotations believes a server only when it speaks against itself. That a
// tool which runs code can destroy things is no news, and its rule allows for it.
func fromAnnotations(annotations rawjson.Value, category string) clue {
	switch {
	case annotations.Get("destructiveHint").True() && category != Execute:
		return clue{Destructive, "the server marks it destructive"}
	case string(annotations.Get("readOnlyHint")) == "false":
		return clue{Write, "the server marks it as not read-only"}
	}
	return clue{}
}
