package main

import "strings"

var (
	apkName    = classOf(alnumBytes + "-_.+")
	apkVersion = classOf(lowerBytes + digitBytes + "_.")
)

// parseApk reads a name with an optional version constraint.
func parseApk(spec string) (request, bool) {
	c := cursor{spec}
	r := request{name: c.take(apkName)}
	r.constraint = c.rest
	// apk may take an argument for a file if .apk is anywhere in it.
	if !alnum.starts(r.name) || strings.Contains(spec, ".apk") {
		return request{}, false
	}
	return r, c.done() || c.apkConstraint() && c.done()
}

func (c *cursor) apkConstraint() bool {
	if !c.eat(">=", "<=", "=~", "~=", ">~", "<~", "=", "~", ">", "<") {
		return false
	}
	version := c.take(apkVersion)
	return digits.starts(version) && alnum.ends(version) && (!c.eat("-r") || c.take(digits) != "")
}
