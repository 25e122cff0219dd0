package rawjson

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestRedaction(t *testing.T) {
	r := new(Redactor).With("abc/def+123", "123-tail", "aXaXa", "n-after", "é😀\"\\key")
	for text, want := range map[string]string{
		`{"a":["xabc/def+123y",1,"abc/def+12"]}`:                                    `{"a":["x[redacted]y",1,"abc/def+12"]}`,
		`"\u0061bc\/def\u002B123\n"`:                                                `"[redacted]\n"`,
		`"{\"k\":\"abc\\/def\\u002b123\"}"`:                                         `"{\"k\":\"[redacted]\"}"`,
		`"abc/def+123-tail, aXaXaXa, aXaXaaXaXa"`:                                   `"[redacted], [redacted], [redacted][redacted]"`,
		`["\n-after","\\n-after"]`:                                                  `["\n-after","\\[redacted]"]`,
		`"\u00e9\ud83d\ude00\"\\key"`:                                               `"[redacted]"`,
		`["abc/def","+123","\\","\\u12","\\ud83d"]`:                                 `["abc/def","+123","\\","\\u12","\\ud83d"]`,
		`{"aXaXa":{"aXaXa":1},"123-tail":2,"[redacted] (2)":3,"\u005bredacted]":4}`: `{"[redacted]":{"[redacted]":1},"[redacted] (2)":2,"[redacted] (2) (2)":3,"[redacted] (3)":4}`,
	} {
		if got := r.Value(Value(text)); string(got) != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

// anySpelling quotes text with escapes chosen at random.
func anySpelling(random *rand.Rand, text string) string {
	out := `"`
	for _, c := range text {
		switch plain := Quote(string(c)); {
		case random.IntN(3) == 0:
			for _, unit := range utf16.Encode([]rune{c}) {
				out += fmt.Sprintf([]string{`\u%04x`, `\u%04X`}[random.IntN(2)], unit)
			}
		case c == '/' && random.IntN(2) == 0:
			out += `\/`
		default:
			out += string(plain[1 : len(plain)-1])
		}
	}
	return out + `"`
}

func TestNoSpellingOfASecretSurvives(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(7, 7)), []rune("XYun0/\\\"\né😀")
	word := func(length int) (text string) {
		for range length {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	for range 5000 {
		secrets := []string{"X" + word(5), word(5) + "Y"}
		text := word(random.IntN(4)) + secrets[0] + word(random.IntN(3)) + secrets[1] + word(random.IntN(4))
		inner := anySpelling(random, text)
		object := fmt.Sprintf(`{%s:%s,%s:0,%s:0}`, anySpelling(random, text), anySpelling(random, inner), Quote(secrets[0]), Quote(secrets[1]))
		got, err := Parse(new(Redactor).With(secrets...).Value(Value(object)), DefaultDepth)
		if err != nil {
			t.Fatalf("%s: %v", object, err)
		}
		for name, value := range got.Members() {
			decoded := []string{name, value.Text()}
			if nested, err := Parse([]byte(value.Text()), DefaultDepth); err == nil {
				decoded = append(decoded, nested.Text())
			}
			all := strings.Join(decoded, " ")
			if strings.Contains(all, secrets[0]) || strings.Contains(all, secrets[1]) || value.Kind() == String && !strings.Contains(value.Text(), Redacted) {
				t.Fatalf("one of %q is left of %s: %s", secrets, object, got)
			}
		}
	}
}

func TestAResultWithoutASecretIsNotCopied(t *testing.T) {
	v := Empty.With("text", Quote(strings.Repeat("some \"text\"\n", 100_000)))
	for _, r := range []*Redactor{nil, new(Redactor).With("some other text")} {
		if allocations := testing.AllocsPerRun(1, func() { v = r.Value(v) }); allocations != 0 || bytes.Contains(v, []byte(Redacted)) {
			t.Errorf("%v allocations", allocations)
		}
	}
}
