package main

import (
	"slices"
	"strings"
)

// pip and uv install a local file when a requirement ends in one of these, even if it is valid PEP 508.
var pipArchives = []string{
	".whl", ".zip", ".tar", ".tgz", ".tbz", ".txz", ".tlz",
	".tar.gz", ".tar.bz2", ".tar.xz", ".tar.lz", ".tar.lzma", ".tar.zst",
}

var pipOperators = []string{"===", "==", "~=", "!=", "<=", ">=", "<", ">"}

var pipSeparators = classOf("-_.")

// parsePip reads a PEP 508 requirement without a URL: name[extras] versions; marker.
func parsePip(spec string) (request, bool) {
	requirement, marker, hasMarker := strings.Cut(spec, ";")
	c := cursor{strings.Trim(requirement, " ")}
	name := c.take(dotted)
	if !isPipName(name) || hasExtension(name, pipArchives...) || hasMarker && !isPipMarker(marker) {
		return request{}, false
	}
	extras, ok := c.pipExtras()
	r := request{name: normalizePip(name), extras: extras, constraint: strings.ReplaceAll(strings.Trim(c.rest, "( )"), " ", ""), qualified: hasMarker}
	return r, ok && (c.done() || c.pipVersions() && c.done())
}

func isPipName(s string) bool { return alnum.starts(s) && alnum.ends(s) }

// normalizePip follows PEP 503: case folds, and a run of separators is one hyphen.
func normalizePip(name string) string {
	c := cursor{strings.ToLower(name)}
	normal := c.take(alnum)
	for c.take(pipSeparators) != "" {
		normal += "-" + c.take(alnum)
	}
	return normal
}

func (c *cursor) pipExtras() (extras []string, ok bool) {
	if c.done() || !c.eatPadded("[") || c.eatPadded("]") {
		return nil, true
	}
	for more := true; more; more = c.eatPadded(",") {
		extra := c.take(dotted)
		if !isPipName(extra) {
			return nil, false
		}
		extras = append(extras, normalizePip(extra))
	}
	return extras, c.eatPadded("]")
}

func (c *cursor) pipVersions() bool {
	bracketed := c.eatPadded("(")
	for more := true; more; more = c.eatPadded(",") {
		if !c.eatPadded(pipOperators...) || !c.pipVersion() {
			return false
		}
	}
	return !bracketed || c.eatPadded(")")
}

var pipVersionBytes = classOf(alnumBytes + "-_.!+*")

func (c *cursor) pipVersion() bool {
	version := c.take(pipVersionBytes)
	return isPEP440(strings.ToLower(version)) && !hasExtension(version, pipArchives...)
}

// The stages of a release, in the order in which they may follow its number.
var pipStages = [][]string{{"alpha", "a", "beta", "b", "preview", "pre", "c", "rc"}, {"post", "rev", "r"}, {"dev"}}

func isPEP440(version string) bool {
	c := cursor{strings.TrimPrefix(version, "v")}
	if c.take(digits) == "" || c.eat("!") && c.take(digits) == "" {
		return false
	}
	for c.eatBeforeDigit(".") {
		c.take(digits)
	}
	if c.done() || c.rest == ".*" {
		return true
	}
	for _, stage := range pipStages {
		c.pipStage(stage)
	}
	if c.eat("+") {
		return dotted.spans(c.rest) && isPipName(c.rest)
	}
	return c.done()
}

// pipStage consumes a stage such as rc1 or .post2, if it comes next.
func (c *cursor) pipStage(spellings []string) {
	next := *c
	next.eat("-", "_", ".")
	if next.eat(spellings...) {
		*c = next
		c.eatBeforeDigit("-", "_", ".")
		c.take(digits)
	} else if slices.Contains(spellings, "post") && c.eatBeforeDigit("-") { // 1.0-2 is 1.0.post2
		c.take(digits)
	}
}

func (c *cursor) eatBeforeDigit(separators ...string) bool {
	return len(c.rest) > 1 && digits[c.rest[1]] && c.eat(separators...)
}
