package main

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func expect(t *testing.T, config, want string, values ...string) {
	t.Helper()
	rule, err := configure(guest.Parse(config))
	if err != nil {
		t.Fatal(err)
	}
	for _, value := range values {
		v := rule(guest.Call{Arguments: guest.Parse(`{"p":` + value + `}`)})
		if got := v.Decision() + ": " + v.Reason(); !strings.Contains(got, want) {
			t.Errorf("%.80s: %s, want %s", value, got, want)
		}
	}
}

func TestPaths(t *testing.T) {
	const absolute, based = `{"arguments":["p"],"roots":["/w/","/data"]}`, `{"arguments":["p"],"roots":["/w"],"base":"/w/a"}`
	expect(t, absolute, "allow:", `null`, `[]`, `"/w"`, `"//w/./a//b/"`, `["/w/a/../b","/data/é ~"]`, `"/w/..a"`)
	expect(t, absolute, "outside", `"/"`, `"/wx"`, `"/W"`, `"/w/.."`, `"/w/a/../../x"`, `["/w","/x"]`)
	expect(t, absolute, "not absolute", `"w/a"`, `"."`)
	expect(t, absolute, "a string", `1`, `{}`, `[null]`, `[["/w"]]`)
	expect(t, absolute, "must be spelt", `"/w","P":"/x"`)
	expect(t, based, "allow:", `"."`, `"../b"`, `"b/c:d"`)
	expect(t, based, "deny: A path in p", `""`, `"../.."`, `"~"`, `"./~/x"`, `"$HOME"`, `"-x"`, `"file:///w"`, `"C:/w"`, `" /x"`,
		`"/w/.. "`, `"[\"/x\"]"`, `"..\\.."`, `"/w/a\u0000"`, `"/w/a\nb"`, `"`+strings.Repeat("a", maxPath+1)+`"`)
	// Cleaning drops the first element, but the server reads it.
	expect(t, based, "deny: A path in p starts", `"~/../x"`, `"./~/../x"`, `"$HOME/../x"`, `"file:///../x"`, `"C:/../x"`, `"-o/../x"`,
		`"[\"/x\",\"/../../y\"]"`)
	expect(t, based, "allow:", `"./"`, `"b/~/../c"`, `"b/$c/-d"`)
	expect(t, `{"arguments":["p"],"roots":["/"]}`, "allow:", `"/x"`)
}

func TestBadConfigFailsTheLoad(t *testing.T) {
	for _, rest := range []string{`"root":["/w"]`, `"roots":[]`, `"roots":["w"]`, `"roots":["/w/*"]`, `"roots":["/w"],"base":"."`} {
		if _, err := configure(guest.Parse(`{"arguments":["p"],` + rest + `}`)); err == nil {
			t.Errorf("%s loaded", rest)
		}
	}
}
