package gate

import (
	"slices"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func TestEachRedactedFindsWhatWasLeftOut(t *testing.T) {
	whole := `{"n":7,"a":{"KEY":["x\u0079",12,true,{}]},"list":[{"s":"one","t":"kept"},{"s":2}],"z":"kept"}`
	shown := `{"n":7,"a":"[redacted]","list":[{"s":"[redacted]","t":"kept"},{"s":"[redacted]"}],"z":"kept"}`
	var got []string
	eachRedacted(rawjson.Value(whole), rawjson.Value(shown), func(secret string) { got = append(got, secret) })
	if want := []string{"KEY", "xy", "12", "one", "2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
