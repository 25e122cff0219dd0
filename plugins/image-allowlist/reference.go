package main

import (
	"errors"
	"strings"
)

const (
	dockerHub    = "docker.io"
	maxReference = 512

	digits  = "0123456789"
	hex     = digits + "abcdef"
	lower   = digits + "abcdefghijklmnopqrstuvwxyz"
	letters = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// A reference is [REGISTRY/]PATH[:TAG][@DIGEST], as Docker reads it.
type reference struct {
	repository  string // in full, as in docker.io/library/alpine
	tag, digest string
}

func parseReference(text string) (reference, error) {
	if len(text) > maxReference {
		return reference{}, errors.New("is longer than 512 bytes")
	}
	if strings.HasPrefix(text, "sha256:") || len(text) >= 12 && madeOf(text, hex) {
		return reference{}, errors.New("is an image id, not a name")
	}
	name, digest, hasDigest := strings.Cut(text, "@")
	if hasDigest && !validDigest(digest) {
		return reference{}, errors.New("has a malformed digest")
	}
	var tag string
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		if name, tag = name[:colon], name[colon+1:]; !validTag(tag) {
			return reference{}, errors.New("has a malformed tag")
		}
	}
	registry, path, err := splitName(name)
	if registry == dockerHub && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return reference{registry + "/" + path, tag, digest}, err
}

// splitName takes the first element for a registry only if it looks like a host.
func splitName(name string) (registry, path string, err error) {
	registry, path, found := strings.Cut(name, "/")
	if !found || !strings.ContainsAny(registry, ".:") && registry != "localhost" {
		registry, path = dockerHub, name
	}
	if !validRegistry(registry) {
		return "", "", errors.New("has a malformed registry")
	}
	for element := range strings.SplitSeq(path, "/") {
		if !validName(element, lower, "._-") {
			return "", "", errors.New("has a malformed repository name (lower-case letters and digits, joined by . _ - or /)")
		}
	}
	if registry = strings.ToLower(registry); registry == "index.docker.io" || registry == "registry-1.docker.io" {
		registry = dockerHub
	}
	return registry, path, nil
}

func validRegistry(registry string) bool {
	host, port, hasPort := strings.Cut(registry, ":")
	return validName(host, letters, ".-") && (!hasPort || madeOf(port, digits))
}

// validName allows separators only inside the name.
func validName(name, alphabet, separators string) bool {
	return madeOf(name, alphabet+separators) && strings.Trim(name, separators) == name && !strings.Contains(name, "..")
}

func validTag(tag string) bool {
	return madeOf(tag, letters+"_.-") && len(tag) <= 128 && tag[0] != '.' && tag[0] != '-'
}

func validDigest(digest string) bool {
	algorithm, sum, _ := strings.Cut(digest, ":")
	return madeOf(sum, hex) && (algorithm == "sha256" && len(sum) == 64 || algorithm == "sha512" && len(sum) == 128)
}

func madeOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }
