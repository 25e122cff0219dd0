package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	connections = 32
	callSize    = 300
)

// turn is what one subject did in one round.
type turn struct{ cpu, rate, p50, p99 float64 } // times in µs

// caller is one HTTP/1.1 connection, which sends a request and waits for its answer.
type caller struct {
	conn             *tls.Conn
	replies          *bufio.Reader
	headers          string
	meta, resultType string // the members that revision 2026-07-28 adds
}

func (s *subject) dial(grant int) (*caller, error) {
	conn, err := tls.Dial("tcp", s.address, s.trust)
	if err != nil {
		return nil, err
	}
	c := &caller{conn: conn, replies: bufio.NewReader(conn), headers: fmt.Sprintf("Host: %s\r\nAuthorization: Bearer %s\r\n"+
		"Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n", s.address, token(grant))}
	if s.modern {
		c.headers += "Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: " + s.call.tool + "\r\n"
		c.meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}},`
		c.resultType = `,"resultType":"complete"`
	} else {
		c.headers += "Mcp-Protocol-Version: 2025-11-25\r\n"
	}
	return c, conn.SetDeadline(time.Now().Add(10 * time.Minute))
}

// send returns the response with its body unread.
func (c *caller) send(method string, body []byte) (*http.Response, error) {
	if _, err := c.conn.Write(fmt.Appendf(nil, "%s /mcp HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", method, c.headers, len(body), body)); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.replies, nil)
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("answered %s", response.Status), response.Body.Close())
	}
	return response, err
}

func (c *caller) post(body []byte) (http.Header, []byte, error) {
	response, err := c.send(http.MethodPost, body)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.Header, reply, err
}

// shakeHands takes up the session, where the other side issues one.
func (c *caller) shakeHands() error {
	header, _, err := c.post([]byte(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`))
	if id := header.Get("Mcp-Session-Id"); id != "" {
		c.headers += "Mcp-Session-Id: " + id + "\r\n"
	}
	return err
}

// call names the connection's session, and checks that the reply is the one to it.
func (c *caller) call(connection, n int, what call) (time.Duration, error) {
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{%s"name":%q,"arguments":{"session":"s-%d",%s}}}`,
		n, c.meta, what.tool, connection, what.arguments)
	began := time.Now()
	_, reply, err := c.post(body)
	took := time.Since(began)
	want := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"s-%d"}]%s}}`, n, connection, c.resultType)
	if err == nil && !bytes.Equal(bytes.TrimSpace(reply), want) {
		err = fmt.Errorf("got the reply %.300s, want %s", reply, want)
	}
	return took, err
}

func (c *caller) createSession(connection int) error {
	_, reply, err := c.post(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"sandbox_session",`+
		`"arguments":{"action":"create","name":"s-%d","language":"python"}}}`, connection))
	if err == nil && !bytes.Contains(reply, []byte(`"success":true`)) {
		err = fmt.Errorf("creating a session got the reply %s", reply)
	}
	return err
}

func (s *subject) connect() (callers []*caller, err error) {
	for i := range connections {
		c, err := s.dial(i * (s.grants + 1) / connections)
		if err == nil && !s.modern {
			err = c.shakeHands()
		}
		if err == nil && s.sessions && !s.created {
			err = c.createSession(i)
		}
		if err != nil {
			return nil, err
		}
		callers = append(callers, c)
	}
	s.created = true
	return callers, nil
}

// drive calls on every connection while more allows, and returns the times of the calls.
func (s *subject) drive(callers []*caller, more func() bool) ([]time.Duration, error) {
	times, failures := make([][]time.Duration, connections), make([]error, connections)
	var running sync.WaitGroup
	for i, c := range callers {
		running.Go(func() {
			for n := 1; failures[i] == nil && more(); n++ {
				var took time.Duration
				took, failures[i] = c.call(i, n, s.call)
				times[i] = append(times[i], took)
			}
		})
	}
	running.Wait()
	return slices.Concat(times...), cmp.Or(failures...)
}

func (s *subject) load(length time.Duration) (turn, error) {
	callers, err := s.connect()
	if err != nil {
		return turn{}, err
	}
	for _, c := range callers {
		defer c.conn.Close()
	}
	cpu, began := cpuTime(s.pid), time.Now()
	all, err := s.drive(callers, func() bool { return time.Since(began) < length })
	cpu, elapsed := cpuTime(s.pid)-cpu, time.Since(began)
	slices.Sort(all)
	calls, micros := float64(len(all)), func(d time.Duration) float64 { return d.Seconds() * 1e6 }
	return turn{micros(cpu) / calls, calls / elapsed.Seconds(), micros(all[len(all)/2]), micros(all[len(all)*99/100])}, err
}
