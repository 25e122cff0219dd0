package rawjson

import (
	"bytes"
	"testing"
)

// FuzzLarge holds the parser of large messages to the library's.
func FuzzLarge(f *testing.F) {
	for _, text := range []string{
		` { "a" : [ 1 , "x y\" " , {"a":{"a":1},"b":"a"} ] , "b":"\\" } `, `{"a":1,"\u0061":2}`, `{"a":{"b":1,"c":{},"b":2}}`, `[{"a":1},{"a":1}]`,
		`{"a":{"x":1},"x":2,"a":3}`, `{"":1,"":2}`, `{"a":"\ud800"}`, "\"\xff\"", `{} {}`, `1 2`, `{}]`, `{"a":1`, ``, ` `, "\v1", `"a":`, `{"a":"}","b":"{"}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, spaced := survey(data, len(data))
		want, wantErr := parseSmall(bytes.Clone(data), spaced)
		got, err := parseLarge(bytes.Clone(data), spaced)
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}

func TestWithAllSetsEachMemberOnce(t *testing.T) {
	if got, want := Value(`{"d":0,"\u0061":1,"b":null}`).WithAll(Value(`{"c":3,"a":4,"d":null,"e":null}`)), `{"\u0061":4,"b":null,"c":3}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
