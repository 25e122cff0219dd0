package main

import "strings"

var (
	goHost    = classOf(lowerBytes + digitBytes + "-.")
	goElement = classOf(alnumBytes + "-_.~")
)

// parseGo reads an import path, with an optional /... and an optional @version.
func parseGo(spec string) (request, bool) {
	path, version, hasVersion := strings.Cut(spec, "@")
	path, isPattern := strings.CutSuffix(path, "/...")
	return request{name: path, constraint: version, qualified: isPattern}, isGoPath(path) && (!hasVersion || isGoRelease(version))
}

func isGoPath(path string) bool {
	// Without a dot, the first element is a word of the go command's own, such as all, std or toolchain.
	host, _, _ := strings.Cut(path, "/")
	if !goHost.spans(host) || !strings.Contains(host, ".") || strings.Contains(path, "..") {
		return false
	}
	for element := range strings.SplitSeq(path, "/") {
		if !goElement.spans(element) || element[0] == '.' || element[0] == '-' || strings.HasSuffix(element, ".") {
			return false
		}
	}
	return true
}

// isGoRelease refuses branches and commits: a host may serve a stranger's fork under the listed path.
func isGoRelease(query string) bool {
	if query == "latest" || query == "upgrade" || query == "patch" {
		return true
	}
	c := cursor{query}
	if !c.eat("v") || isGoPseudoVersion(query) {
		return false
	}
	full, ok := c.version()
	return ok && (c.done() || full && c.rest == "+incompatible")
}

// isGoPseudoVersion recognises a commit written as a version, which ends in yyyymmddhhmmss-revision.
func isGoPseudoVersion(version string) bool {
	const stamp = len("yyyymmddhhmmss")
	end := strings.LastIndexByte(version, '-')
	return end >= stamp && digits.spans(version[end-stamp:end])
}

// goParent returns the path above, whose entry allows this one too. It stops at an element that
// the go command reads as a repository of its own or as a source file; such a path must be listed itself.
func goParent(path string) string {
	slash := strings.LastIndexByte(path, '/')
	if slash < 0 || hasExtension(path[slash:], ".git", ".hg", ".svn", ".bzr", ".fossil", ".go") {
		return ""
	}
	return path[:slash]
}
