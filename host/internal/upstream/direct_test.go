package upstream

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

func TestAConnectionIsUsedAgainOnlyWhileItIsClean(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d"
	for name, c := range map[string]struct {
		response string
		hangUp   bool
		want     string // the connection that answers each of two calls
	}{
		"clean":            {ok, false, "11"},
		"after an interim": {"HTTP/1.1 103 Early Hints\r\n\r\n" + ok, false, "11"},
		"closed when idle": {ok, true, "12"},
		"a second reply":   {ok + "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nX", false, "12"},
		"asked to close":   {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\n%d", false, "12"},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		answered := make(chan struct{}, 2)
		go func() {
			for n := 1; ; n++ {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go answerEach(conn, fmt.Sprintf(c.response, n), c.hangUp, answered)
			}
		}()
		client, got := &direct{idle: map[string][]*directConn{}}, ""
		req, _ := http.NewRequest(http.MethodPost, "http://"+listener.Addr().String(), nil)
		for range 2 {
			resp, err := client.post(t.Context(), newDirectTarget(req), nil, (&wire.Message{Method: wire.Ping}).Parts("", ""))
			if err != nil {
				t.Fatal(name, err)
			}
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			got += string(body)
			<-answered
		}
		client.close()
		listener.Close()
		if got != c.want {
			t.Errorf("%s: answered by %s, want %s", name, got, c.want)
		}
	}
}

func answerEach(conn net.Conn, response string, hangUp bool, answered chan<- struct{}) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; answered <- struct{}{} {
		req, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, req.Body)
		if _, _ = io.WriteString(conn, response); hangUp {
			conn.Close()
		}
	}
}

func TestAHeaderCannotStartAnother(t *testing.T) {
	for _, headers := range []map[string]string{{"Mcp-Param-A": "x\r\nAuthorization: y"}, {"Mcp-Param-A: x\r\nB": "y"}} {
		_, err := new(remote).post(t.Context(), &wire.Message{Method: wire.Ping}, &exchange{version: "2026-07-28", headers: headers}) //nolint:bodyclose // there is none
		if !NotSent(err) {
			t.Errorf("%q: got %v, want a refusal to send", headers, err)
		}
	}
}
