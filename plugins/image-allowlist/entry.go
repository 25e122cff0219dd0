package main

import (
	"errors"
	"strings"
)

// An entry is a repository, perhaps with a tag or a digest, or a namespace.
type entry struct {
	text      string // as configured
	namespace string // with its last slash; empty unless the entry is a wildcard
	reference
}

func parseEntry(text string) (entry, error) {
	if parent, ok := strings.CutSuffix(text, "/*"); ok {
		registry, path, err := splitName(parent + "/x")
		return entry{text: text, namespace: registry + "/" + strings.TrimSuffix(path, "x")}, err
	}
	if strings.Contains(text, "*") {
		return entry{}, errors.New(`has a misplaced wildcard: write "python" for any tag, or "ghcr.io/acme/*" for a namespace`)
	}
	image, err := parseReference(text)
	return entry{text: text, reference: image}, err
}

func (e entry) allows(image reference) bool {
	switch {
	case e.namespace != "":
		return strings.HasPrefix(image.repository, e.namespace)
	case e.repository != image.repository:
		return false
	case e.digest != "":
		return e.digest == image.digest
	case e.tag != "":
		// A runtime ignores the tag beside a digest, so such a reference could be any version.
		return image.digest == "" && (e.tag == image.tag || e.tag == "latest" && image.tag == "")
	}
	return true
}
