package endpoint

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// pipedResponse writes to a connection whose other end the test holds.
type pipedResponse struct {
	net.Conn
	header http.Header
}

func (w pipedResponse) Header() http.Header { return w.header }
func (pipedResponse) WriteHeader(int)       {}
func (pipedResponse) Flush()                {}

const testWriteTimeout = 30 * time.Second

func pipedStream(t *testing.T) (s *stream, client net.Conn) {
	client, server := net.Pipe()
	req := httptest.NewRequest(http.MethodPost, "/mcp", nil)
	req.Header.Set("Accept", "application/json, text/event-stream")
	s = newStream(pipedResponse{server, http.Header{}}, req, testWriteTimeout)
	t.Cleanup(func() {
		client.Close()
		s.finish(http.StatusOK, nil)
	})
	return s, client
}

func TestSilenceIsFilledWithComments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, client := pipedStream(t)
		began := time.Now()
		s.keepAlive()
		var beats []time.Duration
		for lines := bufio.NewScanner(client); len(beats) < 6 && lines.Scan(); {
			if lines.Text() == ": alive" {
				beats = append(beats, time.Since(began))
			}
		}
		if got, want := fmt.Sprint(beats), "[3s 18s 33s 48s 1m3s 1m18s]"; got != want {
			t.Errorf("comments came at %s, want %s", got, want)
		}
	})
}

func TestHeartbeatFindsAClientThatVanished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, client := pipedStream(t)
		began, broken := time.Now(), s.open()
		if _, err := client.Read(make([]byte, 64)); err != nil { // and never again
			t.Fatal(err)
		}
		<-broken
		if got, want := time.Since(began), heartbeatEvery+testWriteTimeout; got != want {
			t.Errorf("found after %s, want %s", got, want)
		}
	})
}
