package main

import "strings"

var crateName = classOf(alnumBytes + "-_")

// parseCargo reads name or name@version. Some servers pass it through a shell,
// so it refuses the requirements that need <, >, * or a space.
func parseCargo(spec string) (request, bool) {
	c := cursor{spec}
	name := c.take(crateName)
	r := request{name: strings.ReplaceAll(strings.ToLower(name), "_", "-"), constraint: strings.TrimPrefix(c.rest, "@")}
	return r, letters.starts(name) && (c.done() || c.eat("@") && c.cargoVersion() && c.done())
}

func (c *cursor) cargoVersion() bool {
	c.eat("=", "^", "~")
	full, ok := c.version()
	return ok && (!full || c.label("+"))
}
