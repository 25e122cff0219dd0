package guest_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func outcome[T any](value T, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(value)
}

func TestAccessors(t *testing.T) {
	v := guest.Parse(`{"o": {"n": 9007199254740993, "f": 1.5, "big": 1e999, "s": "8", "b": true, "z": null, "\u017fize": 1, "d": 1, "d": 2}}`).Get("o")
	small := guest.Parse(`{"a": 1, "b": 2}`)
	for _, c := range [][2]string{
		{outcome(v.Get("n").Int()), "9007199254740993"},
		{outcome(v.Get("f").Float()), "1.5"},
		{outcome(v.Get("b").Bool()), "true"},
		{outcome(v.Get("s").Bool()), "o.s must be true or false, not a string"},
		{outcome(v.Get("s").Int()), "o.s must be a number, not a string"},
		{outcome(v.Get("f").Int()), "o.f must be a 64-bit integer, written without a fraction or an exponent"},
		{outcome(v.Get("big").Float()), "o.big is too large a number"},
		{outcome(v.Get("z").Get("x").Text()), "o.z.x is missing: it must be a string"},
		{outcome(v.Get("s").Get("x").Get("y").Text()), "o.s must be an object, not a string"},
		{outcome(v.Get("size").Int()), "o has \"\u017fize\", which must be spelt \"size\""},
		{outcome(v.Get("d").Int()), "o.d is given twice"},
		{fmt.Sprint(v.Get("z").Missing(), v.Get("absent").Missing(), v.Get("N").Missing()), "true true false"},
		{fmt.Sprint(small.Only("a", "b", "c")), "<nil>"},
		{fmt.Sprint(small.Only("a", "B")), `the value has the unknown key "b" (known: a, B)`},
		{outcome(small.With("a", guest.List(guest.Text("x"), guest.Value{})).JSON()), `{"b":2,"a":["x",null]}`},
		{outcome(small.With("a", guest.Value{}).JSON()), `{"b":2}`},
		{outcome(small.With("A", guest.Text("x")).JSON()), `the value has "a", which must be spelt "A"`},
		{outcome(small.With("c", guest.List(v.Get("d"))).JSON()), "o.d is given twice"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

// decode builds through the accessors what encoding/json builds with UseNumber.
func decode(v guest.Value) any {
	switch v.Kind() {
	case guest.KindObject:
		object := map[string]any{}
		members, _ := v.Members()
		for name, member := range members {
			object[name] = decode(member)
		}
		return object
	case guest.KindList:
		list := []any{}
		elements, _ := v.Elements()
		for element := range elements {
			list = append(list, decode(element))
		}
		return list
	case guest.KindText:
		return outcome(v.Text())
	case guest.KindNumber:
		return json.Number(outcome(v.JSON()))
	case guest.KindBool:
		return outcome(v.Bool()) == "true"
	}
	return nil
}

var surrogate = regexp.MustCompile(`\\u[dD][89a-fA-F]`)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		` { "a" : [ 1 , -0.5e+3 , true , false , null , { } , [ ] ] , "" : "\"\\\/\b\f\n\r\t\u00e9é" } `,
		``, `-`, `01`, `1.`, `1e`, `-.5`, `tru`, `[1,]`, `[1 2]`, `[}`, `{"a"}`, `{"a":1,}`, `{1:1}`, `"`, `"\`, `"\x"`, `"\u+123"`, "\"\n\"", "\"\xff\"",
		`"\ud83d\ude00"`, strings.Repeat("[", 20000),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var back string
		if err := json.Unmarshal([]byte(outcome(guest.Text(text).JSON())), &back); err != nil || back != string([]rune(text)) {
			t.Fatalf("Text came back as %q, %v", back, err)
		}
		v := guest.Parse(text)
		if v.Kind() == guest.KindInvalid {
			if json.Valid([]byte(text)) && utf8.ValidString(text) && !surrogate.MatchString(text) {
				t.Fatal("refused valid JSON")
			}
			return
		}
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil || !json.Valid([]byte(text)) || !reflect.DeepEqual(decode(v), want) {
			t.Fatalf("got %#v, want %#v, %v", decode(v), want, err)
		}
	})
}

func TestSurrogates(t *testing.T) {
	if got := outcome(guest.Parse(`"\ud83d\ude00"`).Text()); got != "\U0001F600" {
		t.Errorf("a pair gives %q", got)
	}
	for _, half := range []string{`"\ud83d"`, `"\ude00"`, `"\ud83d\u0041"`} {
		if guest.Parse(half).Kind() != guest.KindInvalid {
			t.Errorf("%s is accepted", half)
		}
	}
}
