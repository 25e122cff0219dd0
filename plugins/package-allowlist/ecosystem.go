package main

// A request is what a package spec asks for.
type request struct {
	name       string   // as the package manager compares it
	extras     []string // pip only
	constraint string   // on the version, or ""
	qualified  bool     // there is more, which an entry cannot have: a marker, an architecture, /...
}

// An ecosystem is one package manager's way of naming packages.
type ecosystem struct {
	name string

	// parse accepts only what the manager certainly reads as one package of its registry. It is a grammar of
	// what is safe rather than a list of what is not, so an unforeseen spelling is refused.
	parse func(spec string) (request, bool)

	// isGroup, if set, recognises an entry that stands for many packages and is not itself a spec.
	isGroup func(entry string) bool

	// broader, if set, returns the next wider entry that would allow name, or "".
	broader func(name string) string

	versions versioning

	specForms, entryForms string // for messages
}

var ecosystems = []ecosystem{
	{name: "pip", parse: parsePip, versions: pipVersioning,
		specForms: "name, name==1.2.3 or name[extra]>=1.2", entryForms: "name or name[extra]"},
	{name: "npm", parse: parseNpm, versions: npmVersioning, isGroup: isNpmScopeEntry, broader: npmScopeEntry,
		specForms: "name, name@^1.2.3 or @scope/name@tag", entryForms: "name, @scope/name or @scope/*"},
	{name: "go", parse: parseGo, versions: goVersioning, broader: goParent,
		specForms: "host.tld/path, host.tld/path@v1.2.3 (a release) or host.tld/path@latest", entryForms: "host.tld/path"},
	{name: "cargo", parse: parseCargo, versions: cargoVersioning,
		specForms: "name, name@1.2 or name@=1.2.3", entryForms: "name"},
	{name: "apk", parse: parseApk, versions: apkVersioning,
		specForms: "name, name=1.2.3-r0 or name>=1.2", entryForms: "name"},
	{name: "apt", parse: parseApt, versions: aptVersioning,
		specForms: "name, name=1.2-3 or name:amd64", entryForms: "name"},
}

func ecosystemNames() []string {
	names := make([]string, len(ecosystems))
	for i, e := range ecosystems {
		names[i] = e.name
	}
	return names
}
