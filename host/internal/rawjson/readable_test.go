package rawjson

import (
	"strings"
	"testing"
)

func TestReadableHidesNothing(t *testing.T) {
	got := Value(`{"run":"\u0072\u006d \u202e","n":9007199254740993}`).Readable()
	if want := "{\n  \"run\": \"rm \\u{202E}\",\n  \"n\": 9007199254740993\n}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	deep := `{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`
	if got := Value(deep).Readable(); got != deep {
		t.Errorf("deep arguments grew to %d bytes", len(got))
	}
	long := `{"a":[` + strings.Repeat("0,", maxIndentedSize/2) + `0]}`
	if got := Value(long).Readable(); got != long {
		t.Errorf("long arguments grew to %d bytes", len(got))
	}
}
