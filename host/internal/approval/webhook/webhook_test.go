package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
)

const secretURL = "http://127.0.0.1/hooks/very-secret"

type receiver func(*http.Request) (*http.Response, error)

func (r receiver) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func logged() (*Sender, *strings.Builder) {
	log := new(strings.Builder)
	return New(slog.New(slog.NewTextHandler(log, nil))), log
}

func TestANoticeIsSignedAndReadable(t *testing.T) {
	bodies := make(chan []byte)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "%s.%s", r.Header.Get("Toolgate-Timestamp"), body)
		if got, want := r.Header.Get("Toolgate-Signature"), fmt.Sprintf("v1=%x", mac.Sum(nil)); got != want {
			t.Errorf("signature %s, want %s", got, want)
		}
		bodies <- body
	}))
	defer server.Close()
	s, _ := logged()
	defer s.Close()
	s.Send(server.URL, "key", Notice{"a1", "alice", "sandbox", "run", "https://localhost/#/approvals", time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)})

	want := `{"version":1,"event":"approval.requested","text":"` +
		"`alice` asks to call `run` on `sandbox`. Decide by 2026-01-02 03:04 UTC with `toolgate approval list` or at https://localhost/#/approvals" +
		`","id":"a1","grant":"alice","upstream":"sandbox","tool":"run","link":"https://localhost/#/approvals","expires":"2026-01-02T03:04:05Z"}`
	if got := string(<-bodies); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAToolNameCannotMentionLinkOrFormat(t *testing.T) {
	for tool, want := range map[string]string{
		"sandbox_session":        "`sandbox_session`",
		"` <!here> @all":         "`%60%20%3C%21here%3E%20%40all`",
		"[x](http://a.test)":     "`%5Bx%5D%28http%3A%2F%2Fa%2Etest%29`",
		"a\n*b*\u202e":           "`a%0A%2Ab%2A%E2%80%AE`",
		strings.Repeat("x", 999): "`" + strings.Repeat("x", maxName) + "…`",
	} {
		var got struct {
			Text string `json:"text"`
		}
		body := Notice{Tool: tool}.body()
		if err := json.Unmarshal(body, &got); err != nil || !strings.Contains(got.Text, "call "+want+" on") {
			t.Errorf("%q gave %s (%v), want %s", tool, body, err, want)
		}
	}
}

func TestOnlyTemporaryFailuresAreRetried(t *testing.T) {
	const network = 0
	for _, test := range []struct {
		statuses []int
		seconds  []int // when each attempt is made
		log      string
	}{
		{[]int{network, 503, 204}, []int{0, 1, 3}, ""},
		{[]int{429, 200}, []int{0, 60}, ""},
		{[]int{500, 500, 500, 500, 500, network}, []int{0, 1, 3, 7, 15, 31}, "connection to the receiver failed"},
		{[]int{404}, []int{0}, "HTTP 404"},
		{[]int{307}, []int{0}, "HTTP 307"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, log := logged()
			start := time.Now()
			var seconds []int
			s.client.Transport = receiver(func(*http.Request) (*http.Response, error) {
				status := test.statuses[min(len(seconds), len(test.statuses)-1)]
				seconds = append(seconds, int(time.Since(start)/time.Second))
				if status == network {
					return nil, net.ErrClosed
				}
				header := http.Header{"Location": {"/elsewhere"}}
				if status == http.StatusTooManyRequests {
					header.Set("Retry-After", "3600")
				}
				return &http.Response{StatusCode: status, Header: header, Body: http.NoBody}, nil
			})
			s.Send(secretURL, "key", Notice{ID: "a1"})
			time.Sleep(time.Hour)
			s.Close()
			if !slices.Equal(seconds, test.seconds) {
				t.Errorf("%v: attempts at %v s, want %v", test.statuses, seconds, test.seconds)
			}
			if got := log.String(); !strings.Contains(got, test.log) || (got == "") != (test.log == "") || strings.Contains(got, "very-secret") {
				t.Errorf("%v: logged %q, want %q without the URL", test.statuses, got, test.log)
			}
		})
	}
}

func TestAStuckReceiverHoldsUpNeitherSendNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := logged()
		s.client.Transport = receiver(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		start := time.Now()
		for range workers + queueLength + 3 {
			s.Send(secretURL, "key", Notice{})
			synctest.Wait()
		}
		s.Close()
		if dropped := strings.Count(log.String(), "queue is full"); dropped != 3 || time.Since(start) != 0 {
			t.Errorf("dropped %d notices in %v, want 3 at once", dropped, time.Since(start))
		}
	})
}
