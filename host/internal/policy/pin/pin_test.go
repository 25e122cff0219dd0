package pin

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const run = `{"name":"run","description":"é\u202e\udb40\udc41\u007f","inputSchema":{"type":"object","maximum":9007199254740992}}`

func TestPinsSurviveTheirFile(t *testing.T) {
	text, err := New(map[string]rawjson.Value{"run": rawjson.Value(run)}).Format()
	if want := "\n      " + `"description": "é\u202e\udb40\udc41\u007f",` + "\n"; err != nil || !strings.Contains(string(text), want) {
		t.Fatalf("got %s, %v", text, err)
	}
	pins, problems := Parse("p", []byte("\uFEFF// reviewed\r\n"+strings.ReplaceAll(string(text), "\n", "\r\n")))
	if problems != nil {
		t.Fatal(problems)
	}
	for _, c := range []struct {
		old, replacement string
		holds            bool
	}{
		{"", "", true},
		{"é", `\u00e9`, true},
		{`"type":"object","maximum":9007199254740992`, `"maximum":9007199254740992,"type":"object"`, true},
		{"é", "e", false},
		{"992", "993", false},
		{`"name"`, `"annotations":{"readOnlyHint":true},"name"`, false},
		{`"name"`, `"Description":"x","name"`, false},
		{"", "", true},
	} {
		for range 2 { // the second answer is the remembered one
			if pins.Holds("run", rawjson.Value(strings.Replace(run, c.old, c.replacement, 1))) != c.holds {
				t.Errorf("with %s: want %v", c.replacement, c.holds)
			}
		}
	}
	if pins.Holds("other", rawjson.Value(run)) || pins.Holds("run", nil) {
		t.Error("a new or absent tool holds")
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		``:                                   "must be JSON",
		`[]`:                                 "must be an object",
		`{"tools":{}}`:                       `lacks "version"`,
		`{"version":"2","more":1}`:           "upgrade",
		`{"version":"1"}`:                    `lacks "tools"`,
		`{"version":"1","tools":[]}`:         "must be an object",
		`{"version":"1","tools":{"a":{}}}`:   `same "name"`,
		`{"version":"1","tools":{},"x":"y"}`: "unknown key",
	} {
		if pins, problems := Parse("p", []byte(text)); pins != nil || len(problems) != 1 || !strings.Contains(problems.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, problems, want)
		}
	}
}

func TestChanges(t *testing.T) {
	before := New(map[string]rawjson.Value{"a": rawjson.Value(`{"s":{"x":1,"y":2}}`), "b": rawjson.Value(`{"n":1}`), "same": rawjson.Empty})
	after := New(map[string]rawjson.Value{"a": rawjson.Value(`{"s":{"x":null,"y":2}}`), "c": rawjson.Value(`{"n":1}`), "same": rawjson.Empty})
	const want = `[{"tool":"a","change":"changed","differences":[{"path":["s","x"],"pinned":1,"current":null}]},` +
		`{"tool":"b","change":"removed","differences":[{"path":["n"],"pinned":1}]},` +
		`{"tool":"c","change":"new","differences":[{"path":["n"],"current":1}]}]`
	if got := rawjson.Encode(before.Changes(after)); string(got) != want {
		t.Errorf("got %s", got)
	}
}
