package main

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func TestArguments(t *testing.T) {
	rule, err := configure(guest.Parse(`{"arguments": {"pip_packages": "pip", "apt_packages": "apt"}, "allow": {"pip": ["numpy"]}}`))
	if err != nil {
		t.Fatal(err)
	}
	for arguments, reason := range map[string]string{
		`null`: "",
		`{}`:   "",
		`{"pip_packages": null, "apt_packages": []}`:             "",
		`{"pip_packages": ["numpy"], "other": ["x"]}`:            "",
		`{"pip_packages": ["numpy", "requests==2"]}`:             `The pip package "requests==2" is not on the allowlist.`,
		`{"pip\u005fpackages": ["requests"]}`:                    `"requests" is not on the allowlist`,
		`{"pip_packages": ["numpy[all]"]}`:                       `asks for the extra "all"`,
		`{"pip_packages": ["n\u0443mpy"]}`:                       `"n\u0443mpy" is not a plain package`,
		`{"pip_packages": ["numpy"], "apt_packages": ["numpy"]}`: `The apt package "numpy" is not on the allowlist.`,
		`{"pip_packages": "numpy"}`:                              "arguments.pip_packages must be a list, not a string",
		`{"pip_packages": ["numpy", ["numpy"]]}`:                 "arguments.pip_packages[1] must be a string, not a list",
		`{"pip_packages": [null]}`:                               "arguments.pip_packages[0] is missing",
		`{"PIP_packages": ["numpy"]}`:                            `"PIP_packages", which must be spelt "pip_packages"`,
		`{"pip_packages": [], "pip_pac\u212aages": ["x"]}`:       `must be spelt "pip_packages"`,
		`["numpy"]`: "must be an object",
		`{"pip_packages": ["` + strings.Repeat("a", 513) + `"]}`: "longer than 512 bytes",
	} {
		got := rule(guest.Call{Arguments: guest.Parse(`{"arguments":` + arguments + `}`).Get("arguments")})
		if (got.Decision() == "allow") != (reason == "") || !strings.Contains(got.Reason(), reason) {
			t.Errorf("%s: %s %q, want %q", arguments, got.Decision(), got.Reason(), reason)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for config, want := range map[string]string{
		`{}`: "allow is missing",
		`{"arguments": {"p": "pip"}, "alow": {}}`:                `unknown key "alow" (known: arguments, allow)`,
		`{"arguments": {"p": "pip"}, "allow": {"pypi": []}}`:     `unknown key "pypi"`,
		`{"arguments": {"p": "pip"}, "allow": {"pip": "numpy"}}`: "allow.pip must be a list",
		`{"arguments": {"p": "Pip"}, "allow": {}}`:               `unknown ecosystem "Pip"`,
		`{"arguments": {"args.p": "pip"}, "allow": {}}`:          `"args.p", which is not an argument's name`,
		`{"arguments": {}, "allow": {}}`:                         "nothing would be checked",
		`{"allow": {}}`:                                          "arguments is missing",
	} {
		if _, err := configure(guest.Parse(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", config, err, want)
		}
	}
}

func TestBadEntries(t *testing.T) {
	for ecosystem, entries := range map[string][]string{
		"pip":   {"", "*", "numpy*", "numpy; extra=='a'", "numpy,pandas", "a.whl", "a["},
		"npm":   {"*", "@*", "@*/*", "@types/", "@types/a*", "types/*", "a.tgz"},
		"go":    {"fmt", "github.com/a/", "github.com/a/...", "github.com/a/*", "https://github.com/a"},
		"cargo": {"serde.json", "-a"},
		"apk":   {"jq@testing", "so:libc.so"},
		"apt":   {"jq-", "jq:amd64", "JQ"},
	} {
		for _, entry := range entries {
			if _, err := ruleFor(ecosystem, []string{entry}); err == nil || !strings.Contains(err.Error(), show(entry)) {
				t.Errorf("%s %q: %v", ecosystem, entry, err)
			}
		}
	}
}
