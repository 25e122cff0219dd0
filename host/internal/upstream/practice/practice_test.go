package practice

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// Tests run in a synctest bubble, which also fails them if a goroutine is left.

type peer struct {
	t        *testing.T
	requests io.Writer
	replies  *json.Decoder
}

func start(t *testing.T) *peer {
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	go func() {
		if err := Serve(t.Context(), in, out); !errors.Is(err, context.Canceled) {
			t.Errorf("Serve ended with %v", err)
		}
	}()
	p := &peer{t, requests, json.NewDecoder(replies)}
	p.ask("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`, new(any))
	return p
}

func (p *peer) ask(method, params string, result any) {
	fmt.Fprintf(p.requests, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\n", method, params)
	reply := struct{ Result, Error any }{Result: result}
	if err := p.replies.Decode(&reply); err != nil || reply.Error != nil {
		p.t.Fatal(err, reply.Error)
	}
}

func (p *peer) expect(tool, arguments, want string) string {
	p.t.Helper()
	var result struct{ Content []struct{ Text string } }
	p.ask("tools/call", fmt.Sprintf(`{"name":"sandbox_%s","arguments":%s}`, tool, arguments), &result)
	if !strings.Contains(result.Content[0].Text, want) {
		p.t.Errorf("%s gave %s, want %s", arguments, result.Content[0].Text, want)
	}
	return result.Content[0].Text
}

func TestSchemasMatchTheCatalogue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type tool struct{ Name, InputSchema any }
		var ours, theirs struct{ Tools []tool }
		text, err := os.ReadFile("../../../../testdata/catalogues/mcp-multilang-sandbox.json")
		if err := errors.Join(err, json.Unmarshal(text, &theirs)); err != nil {
			t.Fatal(err)
		}
		start(t).ask("tools/list", "{}", &ours)
		if len(ours.Tools) != len(theirs.Tools) {
			t.Fatalf("got %v", ours)
		}
		for _, our := range ours.Tools {
			if !slices.ContainsFunc(theirs.Tools, func(their tool) bool { return reflect.DeepEqual(our, their) }) {
				t.Errorf("%v is not in the catalogue", our)
			}
		}
	})
}

func TestLifeOfASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t)
		var created struct{ Data session }
		create := `{"action":"create","name":"a","language":"python","ttl":60}`
		if err := json.Unmarshal([]byte(p.expect("session", create, `"success":true`)), &created); err != nil {
			t.Fatal(err)
		}
		p.expect("session", create, "already exists")
		p.expect("session", `{"action":"create","language":"go","name":"`+created.Data.ID+`"}`, "already exists")
		p.expect("install", `{"session":"`+created.Data.ID+`","packages":["numpy","numpy"]}`, "nothing was installed")
		p.expect("install", `{"session":"a","packages":["pandas",""]}`, `"success":false`)
		p.expect("install", `{"session":"a","packages":"numpy"}`, "schema")
		p.expect("session", `{"action":"pause","name":"a"}`, `"state":"paused"`)
		p.expect("install", `{"session":"a","packages":["x"]}`, "Resume it")
		start(t).expect("session", `{"action":"list"}`, `"data":[]`)
		p.expect("session", `{"action":"extend","name":"a","ttl":60}`, `"success":true`)
		time.Sleep(119 * time.Second)
		p.expect("session", `{"action":"get","name":"a"}`, `"packages":["numpy"]`)
		time.Sleep(time.Second)
		p.expect("session", `{"action":"get","name":"a"}`, "not found")
	})
}

func TestWorkInASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t)
		file := func(operation, path, content, want string) {
			t.Helper()
			p.expect("file_ops", fmt.Sprintf(`{"session":"a","operation":%q,"path":%q,"content":%q}`, operation, path, content), want)
		}
		p.expect("execute", `{"language":"python","code":"1"}`, "nothing was run")
		p.expect("execute", `{"language":"python","code":"1","session":"a"}`, "not found")
		p.expect("session", `{"action":"create","name":"a","language":"python"}`, `"success":true`)
		p.expect("execute", `{"language":"python","code":"1","session":"a"}`, "nothing was run")
		file("write", "src/a.py", "hello", "in memory")
		file("write", "src2/b.py", strings.Repeat("x", maxFileSize+1), "at most")
		file("write", "src2/b.py", "", `"success":true`)
		file("read", "./src/a.py", "", `"data":"hello"`)
		file("list", "src", "", `"data":["a.py"]`)
		file("list", ".", "", `"data":["src/a.py","src2/b.py"]`)
		file("delete", "src/a.py", "", `"success":true`)
		file("read", "src/a.py", "", "not found")
		for i := range maxFiles - 1 {
			file("write", fmt.Sprint(i), "", `"success":true`)
		}
		file("write", "more", "", "at most")
		file("write", "0", "again", `"success":true`)
		p.expect("inspect", `{"target":"sessions"}`, `"name":"a"`)
		p.expect("inspect", `{"target":"pool"}`, "runs nothing")
		p.expect("security", `{"action":"events"}`, "runs nothing")
	})
}

func TestSessionsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t)
		for i := range maxSessions {
			p.expect("session", fmt.Sprintf(`{"action":"create","name":"%d","language":"go"}`, i), `"success":true`)
		}
		create := `{"action":"create","name":"more","language":"go"}`
		p.expect("session", create, "at most")
		p.expect("session", `{"action":"destroy","name":"0"}`, "destroyed")
		p.expect("session", create, `"success":true`)
	})
}

func TestServeEndsWithItsInput(t *testing.T) {
	var out strings.Builder
	err := Serve(t.Context(), strings.NewReader("\r\nnot JSON\n"), &out)
	if err != nil || strings.Count(out.String(), "-32700") != 1 {
		t.Errorf("got %v and %s", err, &out)
	}
}
