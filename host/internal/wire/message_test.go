package wire

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func framed(members string) []byte { return []byte(`{"jsonrpc":"2.0",` + members + `}`) }

func TestClientMessagesSurviveRebuilding(t *testing.T) {
	for members, request := range map[string]bool{
		`"id":9007199254740993,"method":"ping"`:                                    true,
		`"id":"\u0061","method":"tools/call","params":{"name":"x","future":[1.0]}`: true,
		`"method":"notifications/initialized"`:                                     false,
		`"id":1,"result":{}`:                                                       false,
		`"id":1,"error":{"code":1,"message":"no"}`:                                 false,
	} {
		m, err := ReadClient(framed(members), rawjson.DefaultDepth)
		if err != nil {
			t.Fatalf("%s: %v", members, err)
		}
		if got := string(m.Frame("<", ">")); got != "<"+string(framed(members))+">" || m.IsRequest() != request {
			t.Errorf("%s became %s; request: %t", members, got, m.IsRequest())
		}
	}
}

func TestAmbiguousClientMessagesNameTheirCause(t *testing.T) {
	const call = `"id":1,"method":"tools/call","params":`
	for members, cause := range map[string]string{
		`"id":1,"id":2,"method":"ping"`:             "duplicate",
		`"id":1,"method":"ping","Method":"x"`:       `unknown member "Method"`,
		`"id":null,"method":"ping"`:                 "id must be",
		`"id":1,"method":7`:                         "method must be",
		`"method":"tools/call"`:                     "needs an id",
		`"id":1,"method":"notifications/cancelled"`: "cannot have an id",
		`"id":1,"method":"ping","result":{}`:        "cannot have a result",
		`"id":1,"result":{},"error":{}`:             "exactly one",
		`"id":1,"result":3`:                         "must be an object",
		call + `[]`:                                 "params must be an object",
		call + `{"Name":"x"}`:                       "only by case",
		call + `{"name":"x","argumentſ":{}}`:        "only by case",
		call + `{"new":1,"NEW":2}`:                  "only by case",
		call + `{"_meta":{"progresstoken":1}}`:      "only by case",

		`"id":"` + strings.Repeat("x", 1024) + `","method":"ping"`: "at most 1024",
	} {
		if _, err := ReadClient(framed(members), rawjson.DefaultDepth); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s: got %v, want %q", members, err, cause)
		}
	}
	for body, code := range map[string]int{`{`: -32700, `[]`: -32600, `{"id":1,"method":"ping"}`: -32600} {
		if _, err := ReadClient([]byte(body), rawjson.DefaultDepth); err == nil || Failure(err).Code() != code {
			t.Errorf("%s: got %v, want code %d", body, err, code)
		}
	}
}

func TestUpstreamEnvelopesAreRebuilt(t *testing.T) {
	m, err := ReadUpstream(framed(`"id":1,"result":{},"error":null,"Result":{"x":1}`), rawjson.DefaultDepth)
	if err != nil || string(m.Append(nil)) != string(framed(`"id":1,"result":{}`)) {
		t.Errorf("got %+v, %v", m, err)
	}
	if _, err := ReadUpstream([]byte(`{"level":"info","id":1}`), rawjson.DefaultDepth); !errors.Is(err, ErrNotMessage) {
		t.Errorf("a log line: %v", err)
	}
}

func TestToolCallNeedsANameAndAnObject(t *testing.T) {
	for params, valid := range map[string]bool{
		`{"name":"x"}`: true, `{"name":"x","arguments":null}`: true, `{"name":"x","arguments":{}}`: true,
		`{}`: false, `{"name":["x"]}`: false, `{"name":"x","arguments":"{}"}`: false,
	} {
		m, err := ReadClient(framed(`"id":1,"method":"tools/call","params":`+params), rawjson.DefaultDepth)
		if err != nil {
			t.Fatal(err)
		}
		if tool, _, err := m.ToolCall(); (err == nil) != valid || (tool == "x") != valid {
			t.Errorf("%s: got %q, %v", params, tool, err)
		}
	}
}

func TestFailureKeepsAWrappedCode(t *testing.T) {
	reply := Failure(fmt.Errorf("sandbox: %w", Errorf(CodeUpstreamTimeout, "too slow")))
	if reply.Code() != CodeUpstreamTimeout || reply.Err().Error() != "sandbox: too slow" {
		t.Errorf("got %s", reply.Error)
	}
	if code := Failure(errors.New("other")).Code(); code != -32603 {
		t.Errorf("a plain error has code %d", code)
	}
}

func TestParamHeadersMirrorMarkedArguments(t *testing.T) {
	tool := rawjson.Value(`{"inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"},"other":{"type":"string"}}}}`)
	headers := ParamHeaders(tool, rawjson.Value(`{"arguments":{"region":"north","other":"x"}}`))
	if len(HeaderBindings(tool)) != 1 || !maps.Equal(headers, map[string]string{"Mcp-Param-Region": "north"}) {
		t.Errorf("got %v and %v", HeaderBindings(tool), headers)
	}
}

func TestARedactedMessageKeepsItsID(t *testing.T) {
	m := Message{ID: rawjson.Value(`"\u0061XaXa"`), Method: "x/aXaXa", Params: rawjson.Value(`["aXaXa"]`)}.Redacted(new(rawjson.Redactor).With("aXaXa"))
	if got, want := string(m.Append(nil)), `{"jsonrpc":"2.0","id":"\u0061XaXa","method":"x/[redacted]","params":["[redacted]"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
