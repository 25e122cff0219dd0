package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func parsed(t *testing.T, text string) Value {
	t.Helper()
	v, err := Parse([]byte(text), DefaultDepth)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func TestParseRefusesWhatServersReadDifferently(t *testing.T) {
	for _, text := range []string{
		``, `{`, `"\`, `{} {}`, `[1,]`, `NaN`, `01`, "\uFEFF{}", "\"\xff\"", `"\ud800"`, "\"\n\"",
		`{"a":1,"a":2}`, `[{"b":{"a":1,"\u0061":2}}]`,
	} {
		if v, err := Parse([]byte(text), 4); err == nil {
			t.Errorf("%q passed as %s", text, v)
		}
	}
}

func TestDepthCountsOnlyOpenBrackets(t *testing.T) {
	for text, tooDeep := range map[string]bool{`[[],[],{}]`: false, `["[[[\"[["]`: false, `[{"a":[]}]`: true, `["\\",[[]]]`: true} {
		if _, err := Parse([]byte(text), 2); errors.Is(err, ErrTooDeep) != tooDeep {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEditsKeepSpellingAndOrder(t *testing.T) {
	v := parsed(t, "{\"\\u0061\" :\r 12345678901234567890, \"b\": [1.0, null, \" \"]}")
	for want, got := range map[string]Value{
		`{"\u0061":12345678901234567890,"b":[1.0,null," "]}`: v,
		`{"a":12345678901234567890,"b":[1.0,null," "]}`:      v.Canonical(),
		`{"\u0061":"x","b":[1.0,null," "]}`:                  v.With("a", Quote("x")),
		`{"b":[1.0,null," "],"c":2}`:                         v.With("a", nil).With("c", Encode(2)),
		`[1.0," "]`:                                          v.Get("b").Filter(func(e Value) bool { return !e.Missing() }),
		`{"_meta":{"k":1}}`:                                  Value(nil).WithMeta("k", Encode(1)),
		`{}`:                                                 parsed(t, `{"_meta":{"k":1}}`).WithMeta("k", nil),
	} {
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLookupReportsANameInAnotherCase(t *testing.T) {
	found, lookalike := parsed(t, `{"task":1,"taſk":2}`).Lookup("task")
	if string(found) != "1" || lookalike != "taſk" {
		t.Errorf("got %s and %q", found, lookalike)
	}
}

func TestDigestIgnoresOnlyOrderAndEscapes(t *testing.T) {
	if Digest(parsed(t, `{"a":"x","b":2}`)) != Digest(parsed(t, `{"b":2,"a":"\u0078"}`)) {
		t.Error("two spellings of one object differ")
	}
	if Digest(parsed(t, `9007199254740993`)) == Digest(parsed(t, `9007199254740992`)) {
		t.Error("large numbers were rounded")
	}
	if Digest(Encode(1), Encode(23)) == Digest(Encode(12), Encode(3)) {
		t.Error("values run together")
	}
}

func TestScanningAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		want := randomJSON(random, 4)
		text, err := json.MarshalIndent(want, "\r", " ")
		if err != nil {
			t.Fatal(err)
		}
		if !holds(parsed(t, string(text)), want) {
			t.Fatalf("misread %s", text)
		}
	}
}

func randomJSON(random *rand.Rand, depth int) any {
	text := func() string {
		marks := []string{`\`, `"`, `,`, `:`, `{`, `}`, `[`, `]`, "é", "\n", "<", ""}
		var out strings.Builder
		for range random.IntN(4) {
			out.WriteString(marks[random.IntN(len(marks))])
		}
		return out.String()
	}
	list, object := []any{}, map[string]any{}
	for range random.IntN(depth + 1) {
		child := randomJSON(random, depth-1)
		list, object[text()] = append(list, child), child
	}
	return []any{nil, true, false, random.Int64(), text(), list, list, object, object}[random.IntN(9)]
}

func holds(v Value, want any) bool {
	switch want := want.(type) {
	case string:
		return v.Kind() == String && v.Text() == want
	case []any:
		return v.Kind() == List && slices.EqualFunc(slices.Collect(v.Elements()), want, holds)
	case map[string]any:
		for name, member := range v.Members() {
			if !bytes.Equal(v.Get(name), member) {
				return false
			}
		}
		return v.Kind() == Object && maps.EqualFunc(maps.Collect(v.Members()), want, holds)
	}
	return bytes.Equal(v, Encode(want)) && v.Missing() == (want == nil) && v.True() == (want == true)
}
