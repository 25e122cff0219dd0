package main

import (
	"slices"
	"strings"
)

var (
	aptName    = classOf(lowerBytes + digitBytes + "+-.")
	aptVersion = classOf(alnumBytes + "+-.~:")
)

// Named one by one, because apt also takes wildcards here.
var aptArchitectures = []string{
	"all", "native", "amd64", "arm64", "armel", "armhf", "i386", "loong64", "mips64el", "mipsel", "ppc64el", "riscv64", "s390x",
}

// parseApt reads name[:architecture][=version].
//
// apt reads a final - as "remove" and a final + as "install". A name such as g++ keeps its signs,
// so it matches only an entry that is spelt the same.
func parseApt(spec string) (request, bool) {
	c := cursor{spec}
	r := request{name: c.take(aptName)}
	r.qualified = strings.HasPrefix(c.rest, ":")
	if !alnum.starts(r.name) || strings.HasSuffix(r.name, "-") || hasExtension(spec, ".deb", ".ddeb", ".udeb", ".dsc", ".changes") {
		return request{}, false
	}
	if c.eat(":") && !slices.Contains(aptArchitectures, c.take(alnum)) {
		return request{}, false
	}
	r.constraint = c.rest
	return r, c.done() || c.eat("=") && isAptVersion(c.rest)
}

func isAptVersion(s string) bool {
	return aptVersion.spans(s) && digits.starts(s) && alnum.ends(strings.TrimRight(s, "~"))
}
