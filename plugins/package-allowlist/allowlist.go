package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// maxSpec bounds the work and the recursion that one spec can cause.
const maxSpec = 512

// An allowlist is the packages of one ecosystem that may be installed.
type allowlist struct {
	ecosystem
	packages map[string][]entry
	verbatim map[string]bool // the entries that are specs too, as written: most calls need no parsing
}

// An entry allows some versions and extras of one package.
type entry struct {
	request
	text   string
	bounds []bound
}

func (l *allowlist) add(text string) error {
	if l.isGroup != nil && l.isGroup(text) {
		l.packages[text] = []entry{{text: text}}
		return nil
	}
	invalid := "config.allow." + l.name + " has the invalid entry " + show(text)
	r, ok := l.parse(text)
	if !ok || r.qualified {
		return errors.New(invalid + ": write " + l.entryForms + "; a single package may have a version constraint")
	}
	e := entry{request: r, text: text}
	if r.constraint != "" {
		if e.bounds, ok = l.versions.bounds(r.constraint); !ok {
			return errors.New(invalid + ": its version constraint is not supported. Use " + l.versions.forms)
		}
	}
	l.verbatim[text] = true
	l.packages[r.name] = append(l.packages[r.name], e)
	return nil
}

// check returns the reason to refuse spec, or nil.
func (l *allowlist) check(spec string) error {
	if l.verbatim[spec] {
		return nil
	}
	if len(spec) > maxSpec {
		return l.refuse(spec, "is longer than "+strconv.Itoa(maxSpec)+" bytes. Give one package per list element.")
	}
	r, ok := l.parse(spec)
	if !ok {
		return l.refuse(spec, "is not a plain package from the registry. Give one package per list element, as "+
			l.specForms+", with no URL, file, alias or option.")
	}
	entries := l.find(r.name)
	if len(entries) == 0 {
		return l.refuse(spec, "is not on the allowlist. Do without it, or ask the gateway's operator to add it.")
	}
	admits := func(e entry) bool { return l.versions.admits(e, r.constraint) }
	if !slices.ContainsFunc(entries, admits) {
		return l.refuse(spec, l.versionComplaint(entries))
	}
	for _, extra := range r.extras {
		if !slices.ContainsFunc(entries, func(e entry) bool { return slices.Contains(e.extras, extra) && admits(e) }) {
			return l.refuse(spec, "asks for the extra "+show(extra)+
				", which is not on the allowlist for that version. Leave it out, or ask the gateway's operator to add it.")
		}
	}
	return nil
}

// find returns the entries for name and for the groups that it is in.
func (l *allowlist) find(name string) []entry {
	entries := l.packages[name]
	for l.broader != nil && name != "" {
		name = l.broader(name)
		if wider := l.packages[name]; wider != nil {
			entries = slices.Concat(entries, wider)
		}
	}
	return entries
}

func (l *allowlist) versionComplaint(entries []entry) string {
	allowed := make([]string, len(entries))
	for i, e := range entries {
		allowed[i] = show(e.text)
	}
	complaint := "is not certain to install an allowed version: the allowlist has " + strings.Join(allowed, " or ") +
		". Ask for " + allowed[0] + " as written"
	if slices.ContainsFunc(entries, func(e entry) bool { return len(e.bounds) > 0 }) {
		complaint += ", or pin an allowed final release in the form " + l.versions.pinForm
	}
	return complaint + "."
}

func (l *allowlist) refuse(spec, complaint string) error {
	return errors.New("The " + l.name + " package " + show(withoutCredentials(spec)) + " " + complaint)
}

// withoutCredentials takes the user, the password and the query out of a URL, since reasons are logged.
func withoutCredentials(spec string) string {
	start, rest, isURL := strings.Cut(spec, "://")
	if !isURL {
		return spec
	}
	rest, _, hasQuery := strings.Cut(rest, "?")
	// The last @ may only start a revision, but a password can hold any sign.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		rest = "..." + rest[at:]
	}
	if hasQuery {
		rest += "?..."
	}
	return start + "://" + rest
}
