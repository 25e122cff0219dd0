package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func compile(t testing.TB, members string) *Policy {
	t.Helper()
	p, problems := Parse("p.json", []byte(`{"version": "1", `+members+`}`))
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return p
}

func call(t testing.TB, tool, arguments string) *Input {
	t.Helper()
	v, err := rawjson.Parse([]byte(arguments), rawjson.DefaultDepth)
	if err != nil {
		t.Fatal(err)
	}
	return &Input{Tool: tool, Arguments: v, Grant: "alice", Labels: map[string]string{"team": "ml"}}
}

func TestEveryProblemIsReported(t *testing.T) {
	text := string(readFile(t, "testdata/broken.jsonc"))
	var wants, pending []string
	for i, line := range strings.Split(text, "\n") {
		if _, want, found := strings.Cut(line, "//! "); found {
			pending = append(pending, strings.Replace(want, " ", ": ", 1))
			continue
		}
		for _, want := range pending {
			wants = append(wants, fmt.Sprintf("p.json:%d:%s", i+1, want))
		}
		pending = nil
	}
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") + "// end"} {
		p, problems := Parse("p.json", []byte(saved))
		if p != nil || len(problems) != len(wants) {
			t.Fatalf("want %d problems and no policy, got:\n%v", len(wants), problems)
		}
		for i, want := range wants {
			if !strings.HasPrefix(problems[i].String(), want) {
				t.Errorf("got  %s\nwant %s", problems[i], want)
			}
		}
	}
}

func TestFilesThatAreNoPolicy(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "p.json:1:1: parsing value: unexpected EOF",
		"[]":                       "p.json:1:1: the file must be an object",
		`{"version": "1"}`:         `p.json:1:1: the file lacks "default"`,
		"{\n\"é\": 1 2}":           "p.json:2:8: invalid character '2'",
		"\"\xff\"":                 "p.json:1:1: this string is not valid Unicode",
		strings.Repeat("[", 1<<20): "p.json:1:65: nested more than 64",
	} {
		if p, problems := Parse("p.json", []byte(text)); p != nil || !strings.HasPrefix(problems.Error(), want) {
			t.Errorf("got %v, want %s", problems, want)
		}
	}
}

func TestPolicyLayerFiles(t *testing.T) {
	for tool, most := range map[string]int64{"launch_sandbox": 10, "sandbox_install": 10, "sandbox_session": 10, "stop_sandbox": 10, "terminate_sandbox": 30} {
		p, problems := Parse(tool, readFile(t, filepath.Join("../../../testdata/policylayer", tool+".json")))
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		charges, _ := p.Charges(&Input{Tool: tool})
		if p.Judge(&Input{Tool: tool}) != nil || p.Judge(&Input{Tool: "other"}) == nil || len(charges) != 1 {
			t.Fatalf("%s: want it alone allowed, with one charge", tool)
		}
		if l := charges[0].Limit; l.counterID() != (counterID{tool + "_rate", time.Minute, ScopeGrant}) || l.Max != most || l.At != p.Position(l.Rule) {
			t.Errorf("%s: limit is %+v", tool, l)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add(readFile(f, "testdata/broken.jsonc"), []byte("{}"))
	for _, n := range conditionCases(f) {
		text := `{"version": "1", "redact": ["args.l[*].n", "args.s"], ` + fmt.Sprintf(everywhere, n.Get("condition").Value(), never) + "}"
		f.Add([]byte(text), []byte(n.Members()[1].Elements()[0].Value()))
	}
	f.Fuzz(func(t *testing.T, text, data []byte) {
		p, problems := Parse("p.json", text)
		if (p == nil) != (problems.Err() != nil) {
			t.Fatalf("policy %v with problems %v", p, problems)
		}
		arguments, err := rawjson.Parse([]byte(string(data)), rawjson.DefaultDepth)
		if p == nil || err != nil || arguments.Kind() != rawjson.Object {
			return
		}
		if _, err := rawjson.Parse([]byte(string(p.Redact(arguments))), rawjson.DefaultDepth); err != nil {
			t.Fatalf("redaction broke the arguments: %v", err)
		}
		for tool := range p.tools {
			c := &Input{Tool: tool, Arguments: arguments}
			_, chargeDenial := p.Charges(c)
			_, approvalDenial := p.Approval(c)
			for _, d := range []*Denial{p.Judge(c), chargeDenial, approvalDenial} {
				if d != nil && p.root.Find(d.Rule).Pointer() != d.Rule {
					t.Fatalf("%+v names no rule", d)
				}
			}
		}
	})
}
