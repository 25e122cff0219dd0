package protocol_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func refusesAll(t *testing.T, cause string, bodies ...string) {
	t.Helper()
	g := harness.Serve(t, harness.Setup{})
	for _, body := range bodies {
		g.As("alice").Post(body).HasStatus(http.StatusBadRequest, cause)
	}
	assert.Equal(t, "messages that reached the upstream", len(g.Upstream.Messages()), 0)
}

func TestRepeatedKeyIsRefusedAtAnyDepthAndSpelling(t *testing.T) {
	t.Parallel()
	refusesAll(t, "duplicate",
		`{"jsonrpc":"2.0","id":1,"method":"ping","\u006dethod":"tools/call"}`,
		harness.CallOpening+`{"name":"run","n\u0061me":"secret"}}`,
		harness.CallOpening+`{"name":"run","arguments":{"a":[{"b":{"c":1,"\u0063":2}}]}}}`)
}

func TestKeysThatFoldTogetherAreRefused(t *testing.T) {
	t.Parallel()
	refusesAll(t, `"code":-3260`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`,
		harness.CallOpening+`{"name":"run"},"param\u017f":{"name":"secret"}}`,
		harness.CallOpening+`{"name":"run","arguments":{},"argument\u017f":{"a":1}}}`,
		harness.CallOpening+`{"name":"run","_meta":{"progressToken":1,"progressTo\u212aen":2}}}`)
}

func TestLoneSurrogateIsRefused(t *testing.T) {
	t.Parallel()
	refusesAll(t, "surrogate",
		harness.CallOpening+`{"name":"run","arguments":{"a":"\ud800"}}}`,
		harness.CallOpening+`{"name":"run","arguments":{"\udc00x":1}}}`)
}

func TestCallNestedBetweenCarriageReturnsStaysOnOneLine(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	nested := harness.CallOpening + `{"name":"secret"}}`
	g.As("alice").Call("run", "{\"a\":\r"+nested+"\r\n}").Allowed(`{"a":` + nested + `}`)
	g.Forwarded(1)
	assert.Lacks(t, g.Upstream.Calls()[0].Raw, "\r")
}

func TestClientsIDComesBackByteForByte(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	for _, id := range []string{`0`, `-7`, `123456789012345678901234567890`, `""`, `"\u0061<é>"`} {
		a := g.As("alice").Post(`{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":{"name":"run"}}`)
		assert.Equal(t, "the id", string(a.Allowed().ID), id)
	}
}

func TestBatchAndHugeLineLeaveTheChildRunning(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	alice := g.As("alice")
	alice.Call("run", `{}`).Allowed()
	alice.Post(`[`+harness.CallOpening+`{"name":"run"}}]`).HasStatus(http.StatusBadRequest, "-32600")
	alice.Call("run", `{"a":"`+strings.Repeat("x", 12<<20)+`"}`).HasStatus(http.StatusRequestEntityTooLarge)
	alice.Call("run", `{}`).Allowed()
	g.Forwarded(2)
	calls := g.Upstream.Calls()
	assert.Equal(t, "the process", calls[1].Process, calls[0].Process)
}

func TestOnlyBodiesDeclaredAsJSONAreRead(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	for kind, status := range map[string]int{
		"Application/JSON; charset=utf-8":   200,
		"":                                  415,
		"text/plain; x=application/json":    415,
		"application/json; charset=utf-16":  415,
		"application/x-www-form-urlencoded": 415,
	} {
		assert.Equal(t, kind, g.As("alice").With("Content-Type", kind).Call("run", `{}`).Status, status)
	}
	g.Forwarded(1)
}
