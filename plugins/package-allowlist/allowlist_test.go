package main

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func texts(strings ...string) guest.Value {
	values := make([]guest.Value, len(strings))
	for i, s := range strings {
		values[i] = guest.Text(s)
	}
	return guest.List(values...)
}

func object(name string, member guest.Value) guest.Value { return guest.Value{}.With(name, member) }

func ruleFor(ecosystem string, allow []string) (guest.Rule, error) {
	return configure(object("arguments", object("p", guest.Text(ecosystem))).With("allow", object(ecosystem, texts(allow...))))
}

func judge(t *testing.T, ecosystem string, allow []string, spec string) guest.Verdict {
	t.Helper()
	rule, err := ruleFor(ecosystem, allow)
	if err != nil {
		t.Fatal(err)
	}
	return rule(guest.Call{Arguments: object("p", texts(spec))})
}

type packageCase struct {
	Ecosystem, Spec, Want, Why string
	Allow                      []string
}

func (c packageCase) run(t *testing.T) {
	t.Helper()
	got := judge(t, c.Ecosystem, c.Allow, c.Spec)
	if got.Decision() != c.Want || c.Want == "deny" && !strings.Contains(got.Reason(), show(c.Spec)) {
		t.Errorf("%s %q: %s %q, want %s %s", c.Ecosystem, c.Spec, got.Decision(), got.Reason(), c.Want, c.Why)
	}
}

func sharedCases(t testing.TB) (cases []packageCase) {
	data, err := os.ReadFile("../../testdata/package-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	return cases
}

func TestSharedCases(t *testing.T) {
	for _, c := range sharedCases(t) {
		c.run(t)
	}
}

var grammarCases = map[string]struct{ entries, allow, deny []string }{
	"pip": {
		[]string{"a[x]", "a[y-z]", "a-tar-gz"},
		[]string{"a[]", "a [ x , Y_Z ] >= 1 , != 1.5.*", "a (>=1,<2)", "a==1!2.0.post1.dev3", "a===1.0", "a==v1.0-1", "a==1.0RC1",
			`a[x];(os_name=='nt' or "3" not in python_version) and extra != ""`, "a>=1 ; sys_platform == 'linux' "},
		[]string{"a.TAR.GZ", "a.tar.gz[x]", "a==1+x.WHL", "a==1+x.zip ; extra=='a'", "a@b", "a==", "a=1", "a 1", "a==1 b", "a==1,b",
			"a==1b2c", "a==${V}", "a[x", "a[x,]", "a[x]b", "a[x y]", "a(>=1", "a;", "a\t", "a-", "a; extra=='a -r b'", "a; extra=='a #'",
			"a; extra=='${V}'", "a; extra=='a' b", "a; extra=='a' and", "a; (extra=='a'", "a; extra=='a';b", "a==1 --hash=sha256:0"},
	},
	"npm": {
		[]string{"a", "@s/*"},
		[]string{"a@~1.2", "a@^1 || ^2", "a@1.0.0 - 2.0.0", "a@>= 1.2.3 < 2", "a@v1.2.3+b.1", "a@next-11", "@s/b.c@latest"},
		[]string{"a@", "a@1 b", "a@1 5", "a@1 x", "a@latest b", "a@1 -g", "a@1 || b", "a@1 | 2", "a@..", "a@~/x", "a@b/c", "a@b#c",
			"a@X.TGZ", "a@1.0.0-a.tar", "a@workspace:*", "a@1@2", "@s", "@s/*", "@s/..", "@s/b/c", "@s/b.tgz", "@s/b.tar.gz@1", "@s/%2e"},
	},
	"go": {
		[]string{"x.org/a", "x.org/nats.go"},
		[]string{"x.org/a@v1", "x.org/a@v1.2", "x.org/a@v1.2.3-rc.1", "x.org/a@v2.0.0+incompatible", "x.org/a/...@patch", "x.org/nats.go/b"},
		[]string{"x.org/a/", "x.org/a//b", "x.org/a/./b", "x.org/a/.../b", "x.org/a/b.git", "x.org/a/b.git/c", "x.org/a/b.go", "x.org/a@",
			"x.org/a@v1-b", "x.org/a@v01.0.0", "x.org/a@v1.0.0+b", "x.org/a@v1@v2", "x.org/a@>v1", "x.org/a@HEAD",
			"x.org/a@v0.0.0-20200101000000-0e97ed3b5379", "x.org/a@v1.2.4-0.20200101000000-0e97ed3b5379+incompatible"},
	},
	"cargo": {
		[]string{"a_b"},
		[]string{"A-B@^1.2", "a_b@~1", "a_b@1.0.0-rc.1+x"},
		[]string{"a_b@*", "a_b@1.*", "a_b@1,2", "a_b@1 c", "a_b@$(c)", "a_b@1.", "a_b@latest", "a_b/c", "+nightly"},
	},
	"apk": {
		[]string{"libSM"},
		[]string{"libSM<2", "libSM=~1.2", "libSM=1.2_rc1-r10"},
		[]string{"libSM=", "libSM=1@edge", "libSM><Q1abc", "libSM=1.apk1", "libSM=1-", "libSM*", "cmd:libSM"},
	},
	"apt": {
		[]string{"jq", "g++"},
		[]string{"g++:arm64=4:12~rc1-3", "jq=1.6~"},
		[]string{"g+", "g+++", "g++-", "jq=1.6-", "jq=1.6+", "jq:amd64-", "jq:amd64+", "jq:linux-any", "jq:", "jq=", "jq=1*", "jq=1/sid", "jq=1.deb", "j.", "jq_"},
	},
}

func TestGrammars(t *testing.T) {
	for ecosystem, cases := range grammarCases {
		for want, specs := range map[string][]string{"allow": cases.allow, "deny": cases.deny} {
			for _, spec := range specs {
				packageCase{Ecosystem: ecosystem, Allow: cases.entries, Spec: spec, Want: want}.run(t)
			}
		}
	}
}

// outlines say, independently of the parsers, the most that grammarCases' entries may let through.
var outlines = map[string]*regexp.Regexp{
	"pip":   regexp.MustCompile(`^ *[aA]([-_.]+[tT][aA][rR][-_.]+[gG][zZ])? *([\[(<>=!~;][-\w .,+*!~<>=()\[\];'"]*)?$`),
	"npm":   regexp.MustCompile(`^(a|@s/[-\w][-\w.]*)(@[\w<>=^~*][-\w.+<>=^~*| ]*)?$`),
	"go":    regexp.MustCompile(`^x\.org/(a|nats\.go)(/[\w~][-\w.~]*)*(/\.\.\.)?(@(latest|upgrade|patch|v\d[-\w.+]*))?$`),
	"cargo": regexp.MustCompile(`^[aA][-_][bB](@[=^~]?\d[-\w.+]*)?$`),
	"apk":   regexp.MustCompile(`^libSM([<>=~]{1,2}\d[-\w.]*)?$`),
	"apt":   regexp.MustCompile(`^(jq|g\+\+)(:\w+)?(=\d([-\w.+~:]*[\w~])?)?$`),
}

func FuzzSpec(f *testing.F) {
	for _, cases := range grammarCases {
		for _, spec := range append(cases.allow, cases.deny...) {
			f.Add(spec)
		}
	}
	for _, c := range constraintCases(f) {
		for _, spec := range slices.Concat(c.Entries, c.Allow, c.Deny) {
			f.Add(spec)
		}
	}
	f.Fuzz(func(t *testing.T, spec string) {
		checkConstrained(t, spec)
		for ecosystem, cases := range grammarCases {
			if judge(t, ecosystem, cases.entries, spec).Decision() == "allow" && !outlines[ecosystem].MatchString(spec) {
				t.Errorf("%s allows %q", ecosystem, spec)
			}
		}
	})
}
