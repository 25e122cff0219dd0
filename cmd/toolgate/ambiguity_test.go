package main

import (
	"net/http"
	"strings"
	"testing"
)

const callOpening = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`

func refusesAll(t *testing.T, cause string, bodies ...string) {
	t.Helper()
	g := serve(t, setup{})
	for _, body := range bodies {
		g.as("alice").post(body).hasStatus(http.StatusBadRequest, cause)
	}
	equal(t, "messages that reached the upstream", len(g.upstream.messages()), 0)
}

func TestRepeatedKeyIsRefusedAtAnyDepthAndSpelling(t *testing.T) {
	t.Parallel()
	refusesAll(t, "duplicate",
		`{"jsonrpc":"2.0","id":1,"method":"ping","\u006dethod":"tools/call"}`,
		callOpening+`{"name":"run","n\u0061me":"secret"}}`,
		callOpening+`{"name":"run","arguments":{"a":[{"b":{"c":1,"\u0063":2}}]}}}`)
}

func TestKeysThatFoldTogetherAreRefused(t *testing.T) {
	t.Parallel()
	refusesAll(t, `"code":-3260`,
		`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`,
		callOpening+`{"name":"run"},"param\u017f":{"name":"secret"}}`,
		callOpening+`{"name":"run","arguments":{},"argument\u017f":{"a":1}}}`,
		callOpening+`{"name":"run","_meta":{"progressToken":1,"progressTo\u212aen":2}}}`)
}

func TestLoneSurrogateIsRefused(t *testing.T) {
	t.Parallel()
	refusesAll(t, "surrogate",
		callOpening+`{"name":"run","arguments":{"a":"\ud800"}}}`,
		callOpening+`{"name":"run","arguments":{"\udc00x":1}}}`)
}

func TestCallNestedBetweenCarriageReturnsStaysOnOneLine(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	nested := callOpening + `{"name":"secret"}}`
	g.as("alice").call("run", "{\"a\":\r"+nested+"\r\n}").allowed(`{"a":` + nested + `}`)
	g.forwarded(1)
	lacks(t, g.upstream.calls()[0].Raw, "\r")
}

func TestClientsIDComesBackByteForByte(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	for _, id := range []string{`0`, `-7`, `123456789012345678901234567890`, `""`, `"\u0061<é>"`} {
		a := g.as("alice").post(`{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":{"name":"run"}}`)
		equal(t, "the id", string(a.allowed().ID), id)
	}
}

func TestBatchAndHugeLineLeaveTheChildRunning(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	alice := g.as("alice")
	alice.call("run", `{}`).allowed()
	alice.post(`[`+callOpening+`{"name":"run"}}]`).hasStatus(http.StatusBadRequest, "-32600")
	alice.call("run", `{"a":"`+strings.Repeat("x", 12<<20)+`"}`).hasStatus(http.StatusRequestEntityTooLarge)
	alice.call("run", `{}`).allowed()
	g.forwarded(2)
	calls := g.upstream.calls()
	equal(t, "the process", calls[1].Process, calls[0].Process)
}

func TestOnlyBodiesDeclaredAsJSONAreRead(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	for kind, status := range map[string]int{
		"Application/JSON; charset=utf-8":   200,
		"":                                  415,
		"text/plain; x=application/json":    415,
		"application/json; charset=utf-16":  415,
		"application/x-www-form-urlencoded": 415,
	} {
		equal(t, kind, g.as("alice").with("Content-Type", kind).call("run", `{}`).status, status)
	}
	g.forwarded(1)
}
