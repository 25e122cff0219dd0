package main

import (
	"cmp"
	"slices"
	"strings"
)

var (
	pipVersioning   = versioning{pipBounds, pipPin, "==, !=, <, <=, >, >= or ~= with numbers such as 1.2, or == with any one version", "name==1.2.3"}
	npmVersioning   = versioning{npmBounds, npmPin, "@1.2.3, @1.2, @1.x, @^1.2, @~1.2 or @>=1.2 <2, with an entry for each alternative", "name@1.2.3"}
	goVersioning    = versioning{goBounds, goPin, "@v1.2.3, @v1.2 or @v1", "path@v1.2.3"}
	cargoVersioning = versioning{cargoBounds, cargoPin, "@1.2, @^1.2, @~1.2 or @=1.2.3", "name@=1.2.3"}
	apkVersioning   = versioning{apkBounds, apkPin, "=1.2.3-r0, ~1.2, >=1.2 or <2", "name=1.2.3-r0"}
	aptVersioning   = versioning{bounds: func(string) ([]bound, bool) { return nil, true }} // its grammar has only =
)

// operator consumes the signs before a version.
func (c *cursor) operator() string { return c.take(operatorBytes) }

var operatorBytes = classOf("<>=!~^")

// pipReleaseLength is what pip's releases are padded to, since it reads 1.2 as 1.2.0.
const pipReleaseLength = 8

func padded(r release) release {
	return slices.Concat(r, make(release, max(0, pipReleaseLength-len(r))))
}

func pipPin(constraint string) (release, bool) {
	version, exact := strings.CutPrefix(constraint, "==")
	r, ok := parseRelease(version)
	return padded(r), exact && ok && len(r) <= pipReleaseLength
}

func pipBounds(constraint string) (bounds []bound, ok bool) {
	for clause := range strings.SplitSeq(constraint, ",") {
		c := cursor{clause}
		operator := c.operator()
		version, wild := strings.CutSuffix(c.rest, ".*")
		r, ok := parseRelease(version)
		switch {
		case !ok || len(r) > pipReleaseLength:
			return nil, operator == "==" && !wild && clause == constraint
		case operator == "==" || operator == "!=":
			if !wild {
				r = padded(r)
			}
			bounds = append(bounds, bound{strings.Replace(operator, "==", "=", 1), r})
		case wild || operator == "===" || operator == "~=" && len(r) < 2:
			return nil, false
		case operator == "~=":
			bounds = append(bounds, series(r, len(r)-1)...)
		default:
			bounds = append(bounds, bound{operator, padded(r)})
		}
	}
	return bounds, true
}

// semverPin wants all three numbers: fewer are a range.
func semverPin(version string) (release, bool) {
	r, ok := parseRelease(version)
	return r, ok && len(r) == 3
}

// semverBounds reads one comparator, as npm, cargo and go agree on it.
func semverBounds(operator, version string) ([]bound, bool) {
	r, ok := parseRelease(version)
	switch {
	case !ok:
		return nil, false
	case operator == "~":
		return series(r, min(2, len(r))), true
	case operator == "^":
		fixed := 1 // up to the first number that is not 0
		for fixed < len(r) && r[fixed-1] == 0 {
			fixed++
		}
		return series(r, fixed), true
	}
	return []bound{{operator, r}}, true
}

// isLabelled reports whether version is one whole version with a label, such as 1.2.3-rc.1.
func isLabelled(version string) bool {
	c := cursor{version}
	full, ok := c.version()
	return full && ok && c.label("+") && c.done() && strings.ContainsAny(version, "-+")
}

func npmExact(constraint string) string {
	return strings.TrimPrefix(strings.TrimPrefix(constraint, "="), "v")
}

func npmPin(constraint string) (release, bool) { return semverPin(npmExact(constraint)) }

func npmBounds(constraint string) (bounds []bound, ok bool) {
	if isLabelled(npmExact(constraint)) {
		return nil, true
	}
	if !digits.starts(npmExact(constraint)) && !operatorBytes.starts(constraint) {
		return nil, false
	}
	for c := (cursor{constraint}); !c.done(); {
		operator := c.operator()
		c.take(space)
		var version string
		version, c.rest, _ = strings.Cut(c.rest, " ")
		c.take(space)
		for range 2 {
			version = strings.TrimSuffix(strings.TrimSuffix(version, ".x"), ".*")
		}
		more, ok := semverBounds(cmp.Or(operator, "="), strings.TrimPrefix(version, "v"))
		if !ok {
			return nil, false
		}
		bounds = append(bounds, more...)
	}
	return bounds, true
}

func goPin(query string) (release, bool) { return semverPin(strings.TrimPrefix(query, "v")) }

func goBounds(query string) ([]bound, bool) {
	version := strings.TrimPrefix(query, "v")
	if isLabelled(version) {
		return nil, true
	}
	return semverBounds("=", version)
}

// cargoPin wants the =, because cargo reads a bare 1.2.3 as ^1.2.3.
func cargoPin(constraint string) (release, bool) {
	version, exact := strings.CutPrefix(constraint, "=")
	r, ok := semverPin(version)
	return r, exact && ok
}

func cargoBounds(constraint string) ([]bound, bool) {
	c := cursor{constraint}
	operator := cmp.Or(c.operator(), "^")
	if operator == "=" && isLabelled(c.rest) {
		return nil, true
	}
	return semverBounds(operator, c.rest)
}

func apkPin(constraint string) (release, bool) {
	version, exact := strings.CutPrefix(constraint, "=")
	version, _, hasRevision := strings.Cut(version, "-r")
	r, ok := parseRelease(version)
	return r, exact && hasRevision && ok
}

// apkBounds leaves out > and <=, where the revision would decide.
func apkBounds(constraint string) ([]bound, bool) {
	c := cursor{constraint}
	operator := c.operator()
	r, ok := parseRelease(c.rest)
	switch operator {
	case "~", "=~", "~=":
		return []bound{{"=", r}}, ok
	case ">=", "<":
		return []bound{{operator, r}}, ok
	}
	return nil, operator == "="
}
