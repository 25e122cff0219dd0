package main

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func decide(t *testing.T, config, arguments string) string {
	t.Helper()
	rule, err := configure(guest.Parse(`{"arguments":["image"],` + config + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return rule(guest.Call{Arguments: guest.Parse(arguments)}).Decision()
}

func TestSpellings(t *testing.T) {
	digest, other := "@sha256:"+strings.Repeat("a", 64), "@sha256:"+strings.Repeat("b", 64)
	for entry, images := range map[string]struct{ allow, deny string }{
		"alpine": {"alpine:3 library/alpine docker.io/alpine Index.Docker.io/library/alpine alpine:3" + digest,
			"Alpine Library/alpine x/alpine r.test/alpine alpine: alpine@ alpine/ docker.io:5000/alpine doc\u212aer.io/alpine"},
		"alpine:latest":     {"alpine alpine:latest", "alpine:3 alpine:Latest alpine" + digest + " alpine:latest" + digest},
		"alpine:3" + digest: {"alpine" + digest + " alpine:4" + digest, "alpine:3 alpine" + other + " x" + digest},
		"r.test:5000/a/*":   {"r.test:5000/a/b R.test:5000/a/b/c:1", "r.test/a/b r.test:5000/a r.test:5000/ab/c r.test:5000/a/../b"},
		"library/*":         {"python:3", "a/b sha256:abc 0123456789ab"},
		"localhost/*":       {"localhost/a", "localhost localhost:5000/a"},
	} {
		for want, list := range map[string]string{"allow": images.allow, "deny": images.deny} {
			for image := range strings.FieldsSeq(list) {
				if got := decide(t, `"allow":["`+entry+`"]`, `{"image":"`+image+`"}`); got != want {
					t.Errorf("%s against %s: %s", image, entry, got)
				}
			}
		}
	}
}

func TestDefaultStandsOnlyForAMissingArgument(t *testing.T) {
	for arguments, want := range map[string]string{`{}`: "allow", `{"image":null}`: "allow",
		`{"image":""}`: "deny", `{"image":["alpine"]}`: "deny", `{"Image":"x"}`: "deny"} {
		if got := decide(t, `"allow":["alpine"],"default":"alpine"`, arguments); got != want {
			t.Errorf("%s: %s", arguments, got)
		}
	}
	if decide(t, `"allow":["alpine"]`, `{}`) != "deny" {
		t.Error("an unknown image passed")
	}
}

func TestBadConfigFailsTheLoad(t *testing.T) {
	for _, rest := range []string{`"alow":["a"]`, `"allow":[]`, `"allow":["*"]`, `"allow":["a:3*"]`, `"allow":["/*"]`, `"allow":["a"],"default":"A"`} {
		if _, err := configure(guest.Parse(`{"arguments":["image"],` + rest + `}`)); err == nil {
			t.Errorf("%s loaded", rest)
		}
	}
}
