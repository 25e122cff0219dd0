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
	packages map[string][]string // each with its allowed extras
	verbatim map[string]bool     // the entries that are specs too, as written: most calls need no parsing
}

func (l *allowlist) add(entry string) error {
	if l.isGroup != nil && l.isGroup(entry) {
		l.packages[entry] = nil
		return nil
	}
	r, ok := l.parse(entry)
	if !ok || r.qualified {
		return errors.New("config.allow." + l.name + " has the invalid entry " + show(entry) +
			": write " + l.entryForms + ", without a version")
	}
	l.verbatim[entry] = true
	l.packages[r.name] = append(l.packages[r.name], r.extras...)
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
	extras, ok := l.find(r.name)
	if !ok {
		return l.refuse(spec, "is not on the allowlist. Do without it, or ask the gateway's operator to add it.")
	}
	for _, extra := range r.extras {
		if !slices.Contains(extras, extra) {
			return l.refuse(spec, "asks for the extra "+show(extra)+
				", which is not on the allowlist. Leave it out, or ask the gateway's operator to add it.")
		}
	}
	return nil
}

func (l *allowlist) find(name string) (extras []string, ok bool) {
	for ; name != ""; name = l.broader(name) {
		if extras, ok = l.packages[name]; ok || l.broader == nil {
			break
		}
	}
	return extras, ok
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
