package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const fuzzDepth = 12

// FuzzMessage holds Parse, the methods of Value and both readers of messages to encoding/json.
func FuzzMessage(f *testing.F) {
	for _, members := range []string{
		`"id":1,"method":"tools/call","params":{"name":"run","arguments":{"a":[1e400,-0.0,"\\\"",null,true]},"_meta":{"progressToken":1}}`,
		` "\u0069d" : "\ud83d\ude00", "method":"ping", "params":null`,
		`"method":"notifications/cancelled","params":{"requestId":1,"tas\u212a":2,"argumentſ":{}}`,
		`"id":1,"method":"tools/call","params":{"name":"a","Name":"b"}`,
		`"id":1,"method":"ping","Method":"tools/call"`,
		`"id":1,"id":2,"result":{}`,
		`"id":9007199254740993,"result":{"a":[[[[[[[[[[{}]]]]]]]]]],"b":"\ud800"}`,
		`"id":null,"error":{"code":-1,"message":"}]"},"result":null`,
	} {
		f.Add(framed(members), "params")
	}
	f.Fuzz(func(t *testing.T, data []byte, name string) {
		client, clientErr := ReadClient(bytes.Clone(data), fuzzDepth)
		upstream, upstreamErr := ReadUpstream(bytes.Clone(data), fuzzDepth)
		value, err := rawjson.Parse(bytes.Clone(data), fuzzDepth)
		if (err == nil) != unambiguous(data) {
			t.Fatalf("Parse: %v, but unambiguous is %v", err, unambiguous(data))
		}
		if _, typed := errors.AsType[*Error](clientErr); clientErr != nil && !typed {
			t.Fatalf("ReadClient gave no *Error: %v", clientErr)
		}
		if err != nil && upstreamErr == nil || upstreamErr != nil && clientErr == nil {
			t.Fatalf("a stricter reader took more: Parse %v, ReadUpstream %v, ReadClient %v", err, upstreamErr, clientErr)
		}
		if err != nil {
			return
		}
		want := decoded(t, data)
		if got := walked(t, value); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(decoded(t, value.Canonical()), want) {
			t.Fatalf("read %#v and canonically %s, want %#v", got, value.Canonical(), want)
		}
		object, _ := want.(map[string]any)
		checkEdits(t, value, object, strings.ToValidUTF8(name, ""))
		if upstreamErr == nil {
			checkRebuilt(t, upstream, object)
		}
		if clientErr == nil {
			checkRebuilt(t, &client.Message, object)
			checkAgainstStruct(t, &client.Message, data)
		}
	})
}

var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f])|\\.`)

// unambiguous is valid UTF-8 JSON within the depth, with no repeated key and no lone surrogate.
func unambiguous(data []byte) bool {
	if !json.Valid(data) || !utf8.Valid(data) {
		return false
	}
	for _, escape := range escapes.FindAllSubmatch(data, -1) {
		if escape[1] != nil {
			return false
		}
	}
	return keysDiffer(exactDecoder(data), fuzzDepth)
}

func keysDiffer(decoder *json.Decoder, depthLeft int) bool {
	open, _ := decoder.Token()
	if _, nests := open.(json.Delim); !nests {
		return true
	}
	seen := map[json.Token]bool{}
	for decoder.More() {
		if open == json.Delim('{') {
			key, _ := decoder.Token()
			if seen[key] {
				return false
			}
			seen[key] = true
		}
		if !keysDiffer(decoder, depthLeft-1) {
			return false
		}
	}
	_, _ = decoder.Token()
	return depthLeft > 0
}

func exactDecoder(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder
}

func decoded(t *testing.T, data []byte) (value any) {
	t.Helper()
	if err := exactDecoder(data).Decode(&value); err != nil || !json.Valid(data) {
		t.Fatalf("%q is not JSON: %v", data, err)
	}
	return value
}

// walked is what decoded gives, but built with the methods of Value.
func walked(t *testing.T, v rawjson.Value) any {
	switch v.Kind() {
	case rawjson.Bool:
		return v.True()
	case rawjson.Number:
		return json.Number(v)
	case rawjson.String:
		return v.Text()
	case rawjson.List:
		list := []any{}
		for element := range v.Elements() {
			list = append(list, walked(t, element))
		}
		if !bytes.Equal(rawjson.ListOf(slices.Collect(v.Elements())), v) || !bytes.Equal(v.Filter(func(rawjson.Value) bool { return true }), v) {
			t.Fatalf("rebuilding changes %s", v)
		}
		return list
	case rawjson.Object:
		object := map[string]any{}
		for name, member := range v.Members() {
			object[name] = walked(t, member)
		}
		return object
	default:
		return nil
	}
}

func checkEdits(t *testing.T, v rawjson.Value, object map[string]any, name string) {
	want, present := object[name]
	found, lookalike := v.Lookup(name)
	if (found != nil) != present || !reflect.DeepEqual(walked(t, found), want) || !bytes.Equal(v.Get(name), found) {
		t.Fatalf("%q is %s by Lookup and %s by Get, want %#v", name, found, v.Get(name), want)
	}
	rest := map[string]any{}
	maps.Copy(rest, object)
	delete(rest, name)
	confusable := slices.ContainsFunc(slices.Collect(maps.Keys(rest)), func(key string) bool { return strings.EqualFold(key, name) })
	if (lookalike != "") != confusable {
		t.Fatalf("the lookalike of %q is %q", name, lookalike)
	}
	if got := v.With(name, nil); !reflect.DeepEqual(decoded(t, got), rest) {
		t.Fatalf("without %q: %s", name, got)
	}
	rest[name] = name
	if got := v.With(name, rawjson.Quote(name)); !unambiguous(got) || !reflect.DeepEqual(decoded(t, got), rest) {
		t.Fatalf("with %q: %s", name, got)
	}
}

func checkRebuilt(t *testing.T, m *Message, sent map[string]any) {
	want := maps.Clone(sent)
	maps.DeleteFunc(want, func(name string, member any) bool {
		return name != "id" && (member == nil || !slices.Contains([]string{"jsonrpc", "method", "params", "result", "error"}, name))
	})
	if line := m.Append(nil); bytes.ContainsAny(line, "\r\n") || !reflect.DeepEqual(decoded(t, line), want) {
		t.Fatalf("rebuilt as %q, want %#v", line, want)
	}
}

// checkAgainstStruct reads a request as a Go server does, ignoring the case of names.
func checkAgainstStruct(t *testing.T, m *Message, data []byte) {
	if m.Method == "" {
		return
	}
	var server struct {
		ID     any
		Method string
		Params struct {
			Name, Arguments, URI, Task, RequestID any
			Meta                                  struct{ ProgressToken any } `json:"_meta"`
		}
	}
	if err := exactDecoder(data).Decode(&server); err != nil {
		t.Fatal(err)
	}
	p := server.Params
	want := []any{server.Method, server.ID, p.Name, p.Arguments, p.URI, p.Task, p.RequestID, p.Meta.ProgressToken}
	got := []any{m.Method, walked(t, m.ID)}
	for _, name := range []string{"name", "arguments", "uri", "task", "requestId"} {
		got = append(got, walked(t, m.Params.Get(name)))
	}
	if got = append(got, walked(t, m.Params.Get("_meta").Get("progressToken"))); !reflect.DeepEqual(got, want) {
		t.Fatalf("the gateway reads %#v, a Go server %#v", got, want)
	}
}
