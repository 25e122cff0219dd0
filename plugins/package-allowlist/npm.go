package main

import "strings"

// parseNpm reads name or @scope/name, with an optional @range or @tag.
func parseNpm(spec string) (request, bool) {
	c := cursor{spec}
	if !c.npmName() {
		return request{}, false
	}
	r := request{name: spec[:len(spec)-len(c.rest)], constraint: strings.TrimPrefix(c.rest, "@")}
	if isNpmTarball(r.name) {
		return request{}, false
	}
	return r, c.done() || c.eat("@") && !isNpmTarball(c.rest) && (isNpmTag(c.rest) || c.npmRange())
}

func (c *cursor) npmName() bool {
	if !c.eat("@") {
		return alnum.starts(c.take(dotted))
	}
	return isNpmScopePart(c.take(dotted)) && c.eat("/") && isNpmScopePart(c.take(dotted))
}

func isNpmScopePart(s string) bool { return dotted.spans(s) && s[0] != '.' }

// isNpmTarball reports whether npm would read s as a local file.
// Some versions of it take any character for the second dot of .tar.gz.
func isNpmTarball(s string) bool {
	n := len(s) - len(".gz")
	return hasExtension(s, ".tgz", ".tar") || n > 0 && strings.EqualFold(s[n+1:], "gz") && hasExtension(s[:n], ".tar")
}

func isNpmTag(s string) bool { return letters.starts(s) && dotted.spans(s) }

// npmRange consumes the rest as a semver range.
func (c *cursor) npmRange() bool {
	for c.npmComparators() {
		if c.done() {
			return true
		}
		if !c.eatPadded("||") {
			break
		}
	}
	return false
}

func (c *cursor) npmComparators() bool {
	hasOperator := c.npmOperator()
	if !c.npmVersion() {
		return false
	}
	if !hasOperator && c.eat(" - ") {
		return c.npmVersion()
	}
	for {
		// Further comparators need an operator: a bare 5 or x after a space could be a second package.
		next := *c
		if next.take(space) == "" || !next.npmOperator() {
			return true
		}
		if *c = next; !c.npmVersion() {
			return false
		}
	}
}

func (c *cursor) npmOperator() bool {
	if !c.eat(">=", "<=", ">", "<", "=", "^", "~") {
		return false
	}
	c.take(space)
	return true
}

func (c *cursor) npmVersion() bool {
	c.eat("v")
	for range 2 {
		if ok := c.npmNumber(); !ok || !c.eat(".") {
			return ok
		}
	}
	return c.npmNumber() && c.label("-") && c.label("+")
}

func (c *cursor) npmNumber() bool { return c.eat("x", "X", "*") || c.number() }

func isNpmScopeEntry(entry string) bool {
	c := cursor{entry}
	return c.eat("@") && isNpmScopePart(c.take(dotted)) && c.rest == "/*"
}

// npmScopeEntry returns @scope/* for @scope/name.
func npmScopeEntry(name string) string {
	scope, rest, scoped := strings.Cut(name, "/")
	if !scoped || rest == "*" {
		return ""
	}
	return scope + "/*"
}
